"""Fast signal operators for PyTorch, and pipeline-diagnosis models built on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeops import models, nn
from pipeops.ops import (
    Decomposition,
    backends,
    choose_n_modes,
    selective_scan,
    vmd,
    cwt,
    deform_sample1d,
    icwt,
    instruction_set,
    instruction_sets,
    scalogram,
    use_backend,
    use_instruction_set,
)

if TYPE_CHECKING:
    from pipeops.workflow import Model, demo, evaluate, info, iter_predictions, load, predict, simulate, train

__all__ = [
    "Decomposition",
    "choose_n_modes",
    "selective_scan",
    "vmd",
    "Model",
    "backends",
    "cwt",
    "deform_sample1d",
    "demo",
    "evaluate",
    "icwt",
    "info",
    "instruction_set",
    "instruction_sets",
    "iter_predictions",
    "load",
    "models",
    "nn",
    "predict",
    "scalogram",
    "simulate",
    "train",
    "use_backend",
    "use_instruction_set",
]


def __getattr__(name: str) -> Any:
    # The workflow loads on first use, so that the operators cost only torch and NumPy.
    if name == "__version__":
        return import_module("importlib.metadata").version("pipeops")
    if name in __all__:
        return getattr(import_module("pipeops.workflow"), name)
    raise AttributeError(f"module 'pipeops' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
