"""What the models have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pipeops.models.recipes import PlainRecipe
from pipeops.ops import _checks

Samples: TypeAlias = NDArray[np.float32]


class ModelDefinition:
    """What is known of a model before one is made."""

    recipes: ClassVar[Mapping[str, PlainRecipe]]
    default_window: ClassVar[float]  # in seconds
    demo: ClassVar[Mapping[str, Any]] = {}  # the arguments of train() that suit its simulator

    @classmethod
    def constructor(cls) -> Callable[..., Any]:
        """Returns the model's factory, whose keyword-only arguments are the model's options."""
        return cls


class PipelineModel(ModelDefinition):
    """A model whose ``build`` makes a scikit-learn pipeline over ``(windows, channels, time)``."""

    build: ClassVar[Callable[..., Any]]

    @classmethod
    def constructor(cls) -> Callable[..., Any]:
        return cls.build


def require_samples(n_times: int, least: int, sample_rate: float) -> None:
    if n_times < least:
        raise ValueError(
            f"a window of {n_times} samples is too short: this model needs {least} "
            f"({least / sample_rate:.3g} s at {sample_rate:g} Hz); use a longer window"
        )


class Cleaner(nn.Module):
    """Cleans a whole log before it is cut into windows. What it learns is saved with its network.

    A log is ``(channels, time)`` on a regular grid, with NaN where nothing is known. ``start`` is
    the clock time of its first sample, in seconds since 1970, or None.
    """

    reach: int  # a cleaned value depends on this many samples on either side, and no others

    def fit(self, logs: Iterable[tuple[Samples, int | None]]) -> None:
        """Learns from the training logs, given as ``(samples, start)``."""
        raise NotImplementedError

    def clean(self, samples: Samples, start: int | None) -> tuple[Samples, Counter[str]]:
        """Returns a cleaned copy, and how many values each rule changed."""
        raise NotImplementedError

    def below_threshold(self, windows: Samples) -> NDArray[np.bool_]:
        """Returns which cleaned windows hold no event. Those are neither trained on nor classed."""
        raise NotImplementedError


class Network(nn.Module, ModelDefinition):
    """Maps raw ``(batch, channels, time)`` to logits, with its preprocessing inside.

    ``start`` is each window's clock time, as int64 seconds since 1970 on the log's own clock.
    Only a network with ``needs_clock`` reads it.
    """

    def __init__(self, n_channels: int, n_classes: int, sample_rate: float, n_times: int):
        super().__init__()
        self.n_channels = _checks.integer("n_channels", n_channels)
        self.n_classes = _checks.integer("n_classes", n_classes)
        self.sample_rate = _checks.positive("sample_rate", sample_rate)
        self.n_times = _checks.integer("n_times", n_times)
        self.needs_clock = False
        self.cleaner: Cleaner | None = None

    def prepare(self, batches: Iterable[Tensor | Sequence[Tensor]]) -> None:
        """Fetches pretrained weights and learns statistics, in one pass over the training windows.

        A batch is windows, or a sequence that starts with them, such as a ``DataLoader``'s
        ``(x, y)``. Call it once, before training. All that it sets is in the ``state_dict``.
        """
        device = next(self.parameters(), torch.empty(0)).device

        def windows() -> Iterator[Tensor]:
            for batch in batches:
                x: Any = batch[0] if isinstance(batch, (tuple, list)) else batch
                self._check_windows(x)
                yield x.detach().to(device)

        self.learn_statistics(windows())

    def learn_statistics(self, batches: Iterable[Tensor]) -> None:
        """Does this network's part of ``prepare``. The windows are already on its device."""

    def fixed_parts(self) -> list[nn.Module]:
        """Returns the costly children whose output for a window is the same all through training.

        Each maps one tensor to another, and no trained weight may affect either. Training runs
        them on the validation windows only once.
        """
        return []

    def features(self, x: Tensor, start: Tensor | None = None) -> Tensor:
        """Maps ``(batch, channels, time)`` to the vector that the classifier reads."""
        raise NotImplementedError

    def classify(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def with_margin(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Returns the logits as the training loss should see them."""
        return logits

    def forward(self, x: Tensor, start: Tensor | None = None) -> Tensor:
        self._check_windows(x)
        return self.classify(self.features(x, start))

    def _check_windows(self, x: Tensor) -> None:
        _checks.real_tensor("x", x)
        if x.ndim != 3 or x.shape[1:] != (self.n_channels, self.n_times):
            raise ValueError(
                f"x has shape {tuple(x.shape)}, but this model takes (batch, {self.n_channels}, "
                f"{self.n_times}); cut windows of that size"
            )

    def require_samples(self, least: int) -> None:
        require_samples(self.n_times, least, self.sample_rate)
