"""A scalogram CNN and a deformable-convolution GRU side by side, joined by their SNR."""

import math
from collections.abc import Iterable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pipeops.models.base import Network
from pipeops.models.preprocessing import POWER_FLOOR, Standardiser, by_peak, centred, in_frames
from pipeops.models.recipes import Recipe
from pipeops.nn import GRU, CoordinateAttention, DCNv4, LDConv, Scalogram, SNRFusion
from pipeops.ops import _checks
from pipeops.ops.dense import call_dense

_FEATURES = 384
_FRAMES_PER_STEP = 16
_THRESHOLDS = 128


class _SpectralBranch(nn.Module):
    """Log scalograms ``(B, C, F, W)`` to ``(B, 384)``."""

    def __init__(self, n_channels: int, n_frequencies: int, ldconv: bool, attention: bool):
        super().__init__()
        self.standardise = nn.BatchNorm1d(n_channels * n_frequencies, affine=False)
        self.stem = nn.Conv2d(n_channels, 16, 1, bias=False)
        # Convolutions and a global mean cannot tell at which frequency a pattern lies.
        self.frequency_bias = nn.Parameter(0.5 * torch.randn(16, n_frequencies, 1))

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(
                LDConv(inputs, outputs) if ldconv else nn.Conv2d(inputs, outputs, 3, padding=1),
                CoordinateAttention(outputs) if attention else nn.Identity(),
                nn.BatchNorm2d(outputs),
                nn.ReLU(inplace=True),
            )

        self.blocks = nn.Sequential(
            block(16, 32),
            nn.Conv2d(32, 48, 2, stride=2),
            block(48, 96),
            nn.Conv2d(96, 192, 2, stride=2),
            block(192, _FEATURES),
        )

    def forward(self, image: Tensor) -> Tensor:
        image = self.standardise(image.flatten(1, 2)).view(image.shape)
        # The blocks are fastest with the channels last in memory, in their gradients too.
        image = call_dense(self.stem, image.contiguous(memory_format=torch.channels_last))
        image = (image + self.frequency_bias).contiguous(memory_format=torch.channels_last)
        image = call_dense(self.blocks, image)
        return image.permute(0, 2, 3, 1).flatten(1, 2).mean(1)


class _TemporalBranch(nn.Module):
    """Waveforms ``(B, C, T)`` to ``(B, 384)``."""

    def __init__(self, n_channels: int, n_times: int, n_steps: int, dcn: bool, dropout: float):
        super().__init__()
        self.n_steps = n_steps
        self.frame = math.ceil(n_times / (n_steps * _FRAMES_PER_STEP))
        self.stem = nn.Linear(n_channels * self.frame, 64)
        convolution = DCNv4 if dcn else nn.Conv1d
        self.convolutions = nn.ModuleList(
            [convolution(64, 96, 3, 2, 1), convolution(96, 128, 3, 2, 1)]
        )
        self.norms = nn.ModuleList([nn.BatchNorm1d(96), nn.BatchNorm1d(128)])
        self.gru = GRU(128, _FEATURES, num_layers=2, batch_first=True)
        self.dropout = nn.Dropout(dropout)

    def forward(self, waveform: Tensor) -> Tensor:
        steps = call_dense(self.stem, in_frames(waveform, self.frame))
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            steps = convolution(steps.mT).mT
            steps = norm(steps.flatten(0, 1)).relu().view(steps.shape)
        return self.dropout(self.gru(self._pooled(steps.mT).mT)[0]).mean(1)

    def _pooled(self, x: Tensor) -> Tensor:
        if x.is_cuda and torch.are_deterministic_algorithms_enabled():
            # On a GPU, pooling has no deterministic gradient, but an equal matrix product has.
            identity = torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)
            return x @ nn.functional.adaptive_avg_pool1d(identity, self.n_steps)
        return nn.functional.adaptive_avg_pool1d(x, self.n_steps)


class _Offsets(nn.Module):
    """Compares each channel's mean and log variance with 128 soft thresholds: ``(B, 256 C)``.

    Classes may differ by a small part of the means' spread, which one feature would not resolve.
    """

    def __init__(self, n_channels: int):
        super().__init__()
        self.standardise = Standardiser(n_channels, 2)

    @staticmethod
    def measure(x: Tensor) -> Tensor:
        variance, mean = torch.var_mean(x.double(), -1, correction=0)
        return torch.stack([mean, (variance + 1e-60).log()], -1)

    def forward(self, x: Tensor) -> Tensor:
        scores = self.standardise(self.measure(x))[..., None]
        thresholds = torch.linspace(-3, 3, _THRESHOLDS, device=x.device)
        return ((scores - thresholds) * (_THRESHOLDS / 6)).tanh().flatten(1)


class CnnGru(Network):
    """The parallel CNN-GRU for pipeline acoustics. docs/cnn-gru.md describes each option.

    It follows "An Acoustic Fault Diagnosis Method for Oil and Gas Pipelines Based on
    Time-Frequency Diagrams and Parallel CNN-GRU".

    Example:
        >>> network = CnnGru(n_channels=1, n_classes=3, sample_rate=4000, n_times=4000)
    """

    default_window = 1.0
    # The simulated faults are broad in frequency and brief in time, and the sensors do not differ.
    demo: ClassVar = {
        "epochs": 16,
        "omega0": 6.0,
        "n_frequencies": 48,
        "n_columns": 8,
        "colour": 0,
        "stretch": 0,
        "noisy_share": 0.25,
    }
    recipes: ClassVar = {
        "paper": Recipe(
            epochs=400,
            patience=30,
            batch_size=32,
            learning_rate=1e-2,
            final_learning_rate=1e-4,
            weight_decay=1e-4,
            noisy_share=1.0,
            noise_snr=(-5.0, 15.0),
            consistency=0.1,
        ),
        "default": Recipe(
            epochs=40,
            patience=20,
            batch_size=32,
            learning_rate=2e-3,
            final_learning_rate=1e-5,
            weight_decay=0.05,
            warmup=0.1,
            jitter=True,
            colour=4.0,
            stretch=0.08,
            averaging=0.98,
            label_smoothing=0.1,
            noisy_share=0.5,
            consistency=0.1,
            options={
                "n_frequencies": 128,
                "omega0": 24.0,
                "n_columns": 4,
                "n_steps": 8,
                "keep_level": True,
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
        ldconv: bool = True,
        dcn: bool = True,
        attention: bool = True,
        n_frequencies: int = 128,
        n_columns: int = 128,
        n_steps: int = 64,
        frequency_range: tuple[float, float] | None = None,
        omega0: float = 6.0,
        pre_emphasis: float = 0.97,
        keep_level: bool = False,
        keep_offset: bool = False,
        fault_band: tuple[float, float] | None = None,
        gamma: float = 0.1,
        snr_threshold: float = 5.0,
        dropout: float = 0.3,
    ):
        super().__init__(n_channels, n_classes, sample_rate, n_times)
        for name, switch in (("ldconv", ldconv), ("dcn", dcn), ("attention", attention)):
            _checks.flag(name, switch)
        _checks.integer("n_frequencies", n_frequencies, least=4, most=4096)
        self.require_samples(max(_checks.integer("n_columns", n_columns, least=4), 64))
        self.pre_emphasis = _checks.between("pre_emphasis", pre_emphasis, 0, 1)
        self.keep_level = _checks.flag("keep_level", keep_level)
        if frequency_range is None:
            frequency_range = (8 * sample_rate / n_times, 0.45 * sample_rate)
        low, high = _checks.band("frequency_range", frequency_range, sample_rate, 1e-9)
        self.scalogram = Scalogram(
            np.geomspace(low, high, n_frequencies),
            sample_rate,
            width=n_columns,
            omega0=omega0,
            padding="reflect",
        )
        self.spectral = _SpectralBranch(n_channels, n_frequencies, ldconv, attention)
        self.temporal = _TemporalBranch(
            n_channels,
            n_times,
            _checks.integer("n_steps", n_steps),
            dcn,
            _checks.between("dropout", dropout, 0, 0.99),
        )
        self.fusion = SNRFusion(
            sample_rate,
            (0.0, sample_rate / 4) if fault_band is None else fault_band,
            gamma=gamma,
            threshold=snr_threshold,
        )
        self.offsets = _Offsets(n_channels) if _checks.flag("keep_offset", keep_offset) else None
        offset_features = 2 * n_channels * _THRESHOLDS if keep_offset else 0
        self.head = nn.Sequential(
            nn.Linear(2 * _FEATURES + offset_features, 1280),
            nn.BatchNorm1d(1280),
            nn.ReLU(inplace=True),
            nn.Linear(1280, n_classes),
        )

    def preprocess(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each channel centred, pre-emphasised and scaled to [-1, 1], and its peak."""
        x = centred(x)
        # The first sample is its own predecessor. Left unfiltered, it would set the peak.
        return by_peak(x - self.pre_emphasis * torch.cat([x[..., :1], x[..., :-1]], -1))

    def learn_statistics(self, batches: Iterable[Tensor]) -> None:
        if self.offsets is not None:
            for batch in batches:
                self.offsets.standardise.learn(self.offsets.measure(batch))

    def fixed_parts(self) -> list[nn.Module]:
        return [self.scalogram]

    def features(self, x: Tensor, start: Tensor | None = None) -> Tensor:
        waveform, peak = self.preprocess(x)
        image = (self.scalogram(waveform) + POWER_FLOOR).log()
        if self.keep_level:
            image = image + 2 * peak.log()[..., None]
        dtype = self.spectral.frequency_bias.dtype
        fused = self.fusion(
            self.spectral(image.to(dtype)), self.temporal(waveform.to(dtype)), waveform
        )
        return fused if self.offsets is None else torch.cat([fused, self.offsets(x).to(fused)], 1)

    def classify(self, features: Tensor) -> Tensor:
        return call_dense(self.head, features)
