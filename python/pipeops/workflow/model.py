"""A trained model, and its folder on disk."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from pipeops import models
from pipeops.data.folders import new_folder
from pipeops.data.recordings import PathLike, Samples
from pipeops.data.windows import Framing, batch_size
from pipeops.ops import _checks

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"
# dB outside the training windows' levels, beyond which a change of gain or units is likely.
_LEVEL_MARGIN = 10


@dataclass
class Config:
    """The contents of config.json. docs/saved-models.md describes each field."""

    model: str
    labels: list[str]
    sample_rate: float
    n_channels: int
    n_times: int
    hop: int
    options: dict[str, Any]
    level_range: list[list[float]]
    training: dict[str, Any]
    trained_on: list[dict[str, Any]]

    def __post_init__(self) -> None:
        _checks.integer("hop", self.hop)
        if np.shape(self.level_range) != (self.n_channels, 2):
            raise ValueError("level_range needs a low and a high value for each channel")

    @property
    def framing(self) -> Framing:
        return Framing(self.sample_rate, self.n_channels, self.n_times, self.hop)

    def create_network(self) -> models.Network:
        return models.create(
            self.model,
            n_channels=self.n_channels,
            n_classes=len(self.labels),
            sample_rate=self.sample_rate,
            n_times=self.n_times,
            **self.options,
        )


@dataclass(repr=False)
class Model:
    """A trained network with all that is needed to use it on new recordings."""

    config: Config
    network: models.Network

    @property
    def labels(self) -> list[str]:
        return self.config.labels

    @property
    def window(self) -> float:
        """In seconds."""
        return self.config.n_times / self.config.sample_rate

    def probabilities(self, windows: Samples) -> NDArray[np.float64]:
        """``(count, channels, time)`` at the model's rate to ``(count, classes)``."""
        device = next(self.network.parameters()).device
        self.network.eval()
        with torch.inference_mode():
            batches = torch.as_tensor(windows).split(batch_size(self.config.framing))
            logits = torch.cat([self.network(batch.to(device)).cpu() for batch in batches])
            return logits.double().softmax(1).numpy()

    def is_unusual(self, levels: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which windows, by their channels' levels, are far louder or quieter than in training."""
        quietest, loudest = np.transpose(self.config.level_range)
        return ((levels < quietest - _LEVEL_MARGIN) | (levels > loudest + _LEVEL_MARGIN)).any(1)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Writes the folder whole or not at all. ``overwrite`` replaces only a saved model."""
        config = {"format_version": FORMAT_VERSION, "window": self.window, **asdict(self.config)}
        weights = {
            name: each.cpu().contiguous().clone()
            for name, each in self.network.state_dict().items()
        }
        with new_folder(folder, files_of_model(folder), overwrite) as staging:
            (staging / CONFIG).write_text(json.dumps(config, indent=1), "utf-8")
            (staging / WEIGHTS).write_bytes(safetensors.torch.save(weights))

    def __repr__(self) -> str:
        rate = self.config.sample_rate
        return (
            f"<{self.config.model}: {self.window:g} s at {rate:g} Hz to {', '.join(self.labels)}>"
        )


def load(folder: PathLike, *, device: str | torch.device = "cpu") -> Model:
    """Opens a saved model. Every weight must match, and nothing is unpickled."""
    folder = Path(folder)
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise FileNotFoundError(
                f"{folder} has no {name}; pass a folder that `pipeops train` wrote"
            )
    try:
        fields = json.loads((folder / CONFIG).read_text("utf-8-sig"))
        version = fields.pop("format_version")
        if version <= FORMAT_VERSION:
            del fields["window"]
            config = Config(**fields)
            with torch.random.fork_rng([]):
                network = config.create_network()
            network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS), strict=True)
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RuntimeError,
        safetensors.SafetensorError,
    ) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise ValueError(
            f"{folder} is damaged ({cause}); restore it from a copy or train again"
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format version {version}, but this pipeops reads up to "
            f"{FORMAT_VERSION}; upgrade pipeops"
        )
    return Model(config, network.to(device).eval())


def files_of_model(folder: PathLike) -> tuple[str, ...]:
    """The files that saving may replace: none, unless they are a pipeops model's."""
    config = Path(folder, CONFIG)
    ours = config.is_file() and all(
        key in config.read_bytes() for key in (b'"format_version"', b'"trained_on"')
    )
    return (CONFIG, WEIGHTS) if ours else ()


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load(model)
