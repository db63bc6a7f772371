"""What networks and pipelines have in common. It needs no torch."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pipeops.models.recipes import PlainRecipe

Samples: TypeAlias = NDArray[np.float32]


class Described:
    """What is known of a model before one is made."""

    recipes: ClassVar[Mapping[str, PlainRecipe]]
    default_window: ClassVar[float]  # seconds
    demo: ClassVar[Mapping[str, Any]] = {}  # arguments of train() that suit its simulator


class PipelineModel(Described):
    """A model that is a scikit-learn pipeline over ``(windows, channels, time)``."""

    build: ClassVar[Callable[..., Any]]


def require_samples(n_times: int, least: int, sample_rate: float) -> None:
    if n_times < least:
        raise ValueError(
            f"a window of {n_times} samples is too short: this model needs {least} "
            f"({least / sample_rate:.3g} s at {sample_rate:g} Hz); use a longer window"
        )
