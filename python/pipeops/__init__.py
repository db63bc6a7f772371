"""Fast signal operators for PyTorch, and pipeline-diagnosis models built on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeops import compat, models, nn, signals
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
        Stream,
        compare,
        demo,
        echoes,
        evaluate,
        hits,
        info,
        iter_predictions,
        load,
        merge_events,
        plot_scalogram,
        plot_vmd,
        predict,
        simulate,
        train,
    )

__all__ = [
    "Decomposition",
    "Model",
    "Stream",
    "backends",
    "choose_n_modes",
    "compare",
    "compat",
    "cwt",
    "deform_sample1d",
    "demo",
    "echoes",
    "evaluate",
    "hits",
    "icwt",
    "info",
    "instruction_set",
    "instruction_sets",
    "iter_predictions",
    "load",
    "merge_events",
    "models",
    "nn",
    "plot_scalogram",
    "plot_vmd",
    "predict",
    "scalogram",
    "selective_scan",
    "signals",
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
