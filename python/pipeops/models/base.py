"""What every network and training recipe has in common."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from pipeops.ops import _checks


@dataclass(frozen=True)
class Recipe:
    """Training settings, and the model options that go with them. docs/training.md has each."""

    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    final_learning_rate: float
    weight_decay: float
    warmup: float = 0.0
    overlap: float = 0.5
    jitter: bool = False
    class_weights: bool = True
    label_smoothing: float = 0.0
    colour: float = 0.0
    stretch: float = 0.0
    averaging: float = 0.0
    noisy_share: float = 0.0
    noise_snr: tuple[float, float] = (5.0, 30.0)
    consistency: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, least in (("epochs", 1), ("patience", 1), ("batch_size", 2)):
            _checks.integer(name, getattr(self, name), least)
        _checks.positive("learning_rate", self.learning_rate)
        for name in ("final_learning_rate", "weight_decay", "consistency"):
            _checks.between(name, getattr(self, name), 0, 1e6)
        for name, most in (
            ("warmup", 0.9),
            ("colour", 40),
            ("stretch", 0.3),
            ("averaging", 0.9999),
            ("overlap", 0.99),
            ("label_smoothing", 0.9),
            ("noisy_share", 1),
        ):
            _checks.between(name, getattr(self, name), 0, most)
        for name in ("jitter", "class_weights"):
            _checks.flag(name, getattr(self, name))
        _checks.interval("noise_snr", self.noise_snr, -100, 200)

    def settings(self) -> dict[str, Any]:
        """The training settings alone."""
        return {key: value for key, value in vars(self).items() if key != "options"}

    def changed(self, changes: Mapping[str, Any]) -> "Recipe":
        """A copy with some settings changed. Any other key is a model option."""
        settings = {key: value for key, value in changes.items() if key in self.settings()}
        options = {key: value for key, value in changes.items() if key not in settings}
        return dataclasses.replace(self, **settings, options={**self.options, **options})


class Network(nn.Module):
    """Maps raw ``(batch, channels, time)`` to logits, with its preprocessing inside."""

    recipes: ClassVar[Mapping[str, Recipe]]
    default_window: ClassVar[float]  # seconds

    def __init__(self, n_channels: int, n_classes: int, sample_rate: float, n_times: int):
        super().__init__()
        self.n_channels = _checks.integer("n_channels", n_channels)
        self.n_classes = _checks.integer("n_classes", n_classes)
        self.sample_rate = _checks.positive("sample_rate", sample_rate)
        self.n_times = _checks.integer("n_times", n_times)

    def features(self, x: Tensor) -> Tensor:
        """``(batch, channels, time)`` to the vector that the classifier reads."""
        raise NotImplementedError

    def classify(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        _checks.real_tensor("x", x)
        if x.ndim != 3 or x.shape[1:] != (self.n_channels, self.n_times):
            raise ValueError(
                f"x has shape {tuple(x.shape)}, but this model takes (batch, {self.n_channels}, "
                f"{self.n_times}); cut windows of that size"
            )
        return self.classify(self.features(x))

    def require_samples(self, least: int) -> None:
        if self.n_times < least:
            raise ValueError(
                f"a window of {self.n_times} samples is too short: this model needs {least} "
                f"({least / self.sample_rate:.3g} s at {self.sample_rate:g} Hz); "
                "use a longer window"
            )
