"""Spectrograms through MobileNetV3 beside the raw signal through Mamba, classified by CosFace."""

from collections.abc import Iterable
from typing import Any, ClassVar

import timm
import torch
from torch import Tensor, nn

from pipeops.models.base import Network
from pipeops.models.preprocessing import Standardiser, by_peak, centred, in_decibels, in_frames
from pipeops.models.recipes import Recipe
from pipeops.nn import CosFace, Mamba
from pipeops.ops import _checks
from pipeops.ops._library import widened
from pipeops.ops.dense import call_dense

_IMAGE_FEATURES = 1280
_DROPOUT_RUN = 8  # This many exact zeros in a row count as lost data.
_MOST_DEVIATIONS = 20  # The spectrogram is clipped at this many standard deviations.


def _may_have_gaps(x: Tensor) -> bool:
    """A quick test. Any dropout covers a whole group of half the shortest dropout's length."""
    group = _DROPOUT_RUN // 2
    sizes = x[..., : x.shape[-1] // group * group].abs()
    totals = sum(sizes[..., lag::group] for lag in range(group))
    return not (x.sum().isfinite() and torch.as_tensor(totals).all())


def repaired(x: Tensor) -> Tensor:
    """Returns ``(..., T)`` with its dropouts and non-finite samples interpolated linearly."""
    length = x.shape[-1]
    index = torch.arange(length, device=x.device)

    def nearest(good: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the index of the nearest good sample before each one, and after it."""
        before = torch.where(good, index, -1).cummax(-1).values
        return before, torch.where(good, index, length).flip(-1).cummin(-1).values.flip(-1)

    if not torch.compiler.is_compiling() and not _may_have_gaps(x.detach()):
        return x
    finite = x.isfinite()
    x = torch.where(finite, x, 0)
    before, after = nearest(x != 0)
    before, after = nearest(finite & (after - before <= _DROPOUT_RUN))
    # A gap at either end of the signal has only one neighbour, whose value fills it.
    before = torch.where(before < 0, after, before)
    after = torch.where(after == length, before, after)
    left, right = (x.gather(-1, side.clamp(0, length - 1)) for side in (before, after))
    return left + (right - left) * ((index - before).to(x.dtype) / (after - before).clamp(min=1))


def _mobilenet(n_channels: int) -> nn.Module:
    """Builds MobileNetV3-Small (arXiv:1905.02244) with the paper's wider head, from its table 1."""
    network: Any = timm.create_model("mobilenetv3_small_100", in_chans=n_channels, num_classes=0)
    network.conv_head = nn.Conv2d(576, _IMAGE_FEATURES, 1)
    return network.to(memory_format=torch.channels_last)


class _MambaBlock(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.mixing = nn.Sequential(nn.LayerNorm(width), Mamba(width))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, steps: Tensor) -> Tensor:
        steps = steps + self.mixing(steps)
        return steps + call_dense(self.feed_forward, steps)


class _TimeEncoder(nn.Module):
    """Waveforms ``(B, C, T)`` to ``(B, width)``."""

    def __init__(self, n_channels: int, frame: int, width: int, depth: int):
        super().__init__()
        self.frame = frame
        self.stem = nn.Linear(n_channels * frame, width)
        self.blocks = nn.Sequential(
            *(_MambaBlock(width) for _ in range(depth)), nn.LayerNorm(width)
        )

    def forward(self, waveform: Tensor) -> Tensor:
        return self.blocks(call_dense(self.stem, in_frames(waveform, self.frame))).mean(1)


class CnnMamba(Network):
    """The fine-grained leak classifier. docs/cnn-mamba.md describes each option.

    It follows Wang et al. (2025), https://doi.org/10.3390/w17081115.

    Example:
        >>> network = CnnMamba(n_channels=6, n_classes=5, sample_rate=5000, n_times=5000)
    """

    default_window = 1.0
    demo: ClassVar = {"epochs": 10}
    recipes: ClassVar = {
        "paper": Recipe(
            epochs=100,
            patience=100,
            batch_size=16,
            learning_rate=1e-4,
            final_learning_rate=0.0,
            weight_decay=0.0,
            restart=3,
            shift=0.1,
            noisy_share=0.5,
            class_weights=False,
        ),
        "default": Recipe(
            epochs=20,
            patience=20,
            batch_size=16,
            learning_rate=2e-3,
            final_learning_rate=1e-5,
            weight_decay=0.05,
            warmup=0.1,
            jitter=True,
            stretch=0.03,
            averaging=0.98,
            noisy_share=0.25,
            options={
                "n_fft": 512,
                "image_size": None,
                "whiten": True,
                "frame": 32,
                "width": 32,
                "cosine_scale": 10.0,
                "margin": 0.2,
            },
        ),
    }

    def __init__(
        self,
        n_channels: int,
        n_classes: int,
        sample_rate: float,
        n_times: int,
        *,
        cnn: bool = True,
        mamba: bool = True,
        cosface: bool = True,
        repair: bool = True,
        n_fft: int = 256,
        image_size: int | None = 224,
        whiten: bool = False,
        keep_level: bool = True,
        frame: int = 1,
        width: int = 64,
        depth: int = 2,
        cosine_scale: float = 30.0,
        margin: float = 0.35,
    ):
        super().__init__(n_channels, n_classes, sample_rate, n_times)
        if not (_checks.flag("cnn", cnn) | _checks.flag("mamba", mamba)):
            raise ValueError("cnn and mamba are both false, which leaves no branch; keep one")
        self.n_fft = _checks.integer("n_fft", n_fft, least=16, most=65_536)
        self.require_samples(max(n_fft if cnn else 2, _checks.integer("frame", frame)))
        self.repair = _checks.flag("repair", repair)
        self.keep_level = _checks.flag("keep_level", keep_level)
        if image_size is not None:
            _checks.integer("image_size", image_size, least=32, most=2048)
        self.image_size = image_size
        rows = n_fft // 2 if _checks.flag("whiten", whiten) else 1
        self.levels = Standardiser(n_channels, rows, 1, mean=-10.0, deviation=20.0)
        self.cnn = _mobilenet(n_channels) if cnn else None
        _checks.integer("width", width, least=2, most=4096)
        _checks.integer("depth", depth, most=64)
        self.mamba = _TimeEncoder(n_channels, frame, width, depth) if mamba else None
        joined = (_IMAGE_FEATURES if cnn else 0) + (width if mamba else 0)
        self.head = (
            CosFace(joined, n_classes, cosine_scale, margin)
            if _checks.flag("cosface", cosface)
            else nn.Linear(joined, n_classes)
        )

    def preprocess(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each channel repaired, centred and scaled to [-1, 1], and its peak."""
        return by_peak(centred(repaired(widened(x)) if self.repair else x))

    def spectrogram(self, waveform: Tensor, peak: Tensor) -> Tensor:
        """Returns ``(B, C, n_fft / 2, frames)`` in dB, from half-overlapping Hann frames."""
        taper = torch.hann_window(self.n_fft, dtype=waveform.dtype, device=waveform.device)
        spectra = torch.fft.rfft(waveform.unfold(-1, self.n_fft, self.n_fft // 2) * taper)[..., 1:]
        power = spectra.real.square() + spectra.imag.square()
        return in_decibels(power.mT, peak if self.keep_level else None)

    def learn_statistics(self, batches: Iterable[Tensor]) -> None:
        if self.cnn is not None:
            for batch in batches:
                self.levels.learn(self.spectrogram(*self.preprocess(batch)))

    def features(self, x: Tensor, start: Tensor | None = None) -> Tensor:
        waveform, peak = self.preprocess(x)
        dtype, features = self.levels.mean.dtype, []
        if self.cnn is not None:
            image = self.levels(self.spectrogram(waveform, peak))
            image = image.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            if self.image_size is not None:
                # Antialiasing changes nothing in an enlargement, but is several times slower.
                shrinks = max(image.shape[2:]) > self.image_size
                image = nn.functional.interpolate(
                    image.contiguous(memory_format=torch.channels_last),
                    (self.image_size, self.image_size),
                    mode="bilinear",
                    antialias=shrinks,
                )
            image = image.to(dtype).contiguous(memory_format=torch.channels_last)
            features.append(call_dense(self.cnn, image))
        if self.mamba is not None:
            features.append(self.mamba(waveform.to(dtype)))
        return torch.cat(features, 1)

    def classify(self, features: Tensor) -> Tensor:
        return self.head(features)

    def with_margin(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.head.with_margin(logits, targets) if isinstance(self.head, CosFace) else logits
