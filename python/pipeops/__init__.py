"""Fast signal operators for PyTorch, and pipeline-diagnosis models built on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeops import compat, models, nn
from pipeops.ops import (
    Decomposition,
    backends,
    choose_n_modes,
    cwt,
    deform_sample1d,
    icwt,
    instruction_set,
    instruction_sets,
    scalogram,
    selective_scan,
    use_backend,
    use_instruction_set,
    vmd,
)

if TYPE_CHECKING:
    from pipeops.workflow import (
        Model,
        demo,
        evaluate,
        info,
        iter_predictions,
        load,
        plot_scalogram,
        plot_vmd,
        predict,
        simulate,
        train,
    )

__all__ = [
    "Decomposition",
    "Model",
    "backends",
    "choose_n_modes",
    "compat",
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
    "plot_scalogram",
    "plot_vmd",
    "predict",
    "scalogram",
    "selective_scan",
    "simulate",
    "train",
    "use_backend",
    "use_instruction_set",
    "vmd",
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
