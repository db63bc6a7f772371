"""Filter design: what the planner needs to know of a filter, and the Morlet wavelet as one."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.fft import fft, ifft
from numpy.typing import NDArray

# Deviations at which a Gaussian has fallen to the rounding error that the results allow.
DEVIATIONS = {torch.float32: 5.5, torch.float64: 7.5}


class Filter(Protocol):
    @property
    def reach(self) -> int:
        """Samples that it reads on each side of an output."""

    @property
    def bandwidth(self) -> float:
        """The width of its band in cycles a sample, or 1 if it has none."""

    def spectrum(self, size: int) -> tuple[int, NDArray[Any]]:
        """The first bin of its band in a transform of this size, and its response from there."""


@dataclass(frozen=True)
class Taps:
    """``y[n] = sum_m taps[m] x[n + centre - m]``."""

    taps: NDArray[Any]
    centre: int
    bandwidth: float = 1.0

    @property
    def reach(self) -> int:
        return max(self.centre, len(self.taps) - 1 - self.centre)

    def spectrum(self, size: int) -> tuple[int, NDArray[Any]]:
        circular = np.zeros(size, self.taps.dtype)
        circular[np.arange(len(self.taps)) - self.centre] = self.taps
        return 0, fft(circular)


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian envelope ``scale`` samples wide on a carrier, known through its spectrum."""

    scale: float
    carrier: float  # cycles a sample
    gain: float  # at the carrier
    deviations: float

    @property
    def reach(self) -> int:
        return math.ceil(self.deviations * self.scale)

    @property
    def bandwidth(self) -> float:
        return self.deviations / (math.pi * self.scale)

    def spectrum(self, size: int) -> tuple[int, NDArray[Any]]:
        first = math.floor((self.carrier - self.bandwidth / 2) * size)
        last = math.ceil((self.carrier + self.bandwidth / 2) * size)
        detuning = np.arange(first, last + 1) / size - self.carrier
        return first, self.gain * np.exp(-2 * (math.pi * self.scale * detuning) ** 2)

    def truncated(self, reach: int) -> Taps:
        m = np.arange(reach + 1)
        envelope = np.exp(-((m / self.scale) ** 2) / 2) / (self.scale * math.sqrt(2 * math.pi))
        right = self.gain * envelope * np.exp(2j * math.pi * self.carrier * m)
        return Taps(np.concatenate([right[:0:-1].conj(), right]), reach)

    def periodic(self, period: int) -> Taps:
        """One period of the filter wrapped round a circle: all that a periodic signal can tell."""
        first, response = self.spectrum(period)
        aliased = np.bincount((first + np.arange(len(response))) % period, response, period)
        return Taps(np.roll(ifft(aliased), period // 2), period // 2)


def morlet(
    carrier: float,
    omega0: float,
    norm: str,
    length: int,
    reflect: bool,
    keep_band: bool,
    dtype: torch.dtype,
) -> Filter:
    """The wavelet at ``carrier`` cycles a sample, in its cheapest form for this length."""
    scale = omega0 / (2 * math.pi * carrier)
    gain = 2.0 if norm == "amplitude" else math.pi**0.25 * math.sqrt(2 * scale)
    wavelet = Gaussian(scale, carrier, gain, DEVIATIONS[dtype])
    if wavelet.bandwidth >= 1:
        return wavelet.truncated(wavelet.reach)
    # Cut to the signal, a wavelet needs a shorter FFT but loses its narrow band.
    if wavelet.reach > (3 * length if keep_band or reflect else length):
        return (
            wavelet.periodic(max(2 * length - 2, 1)) if reflect else wavelet.truncated(length - 1)
        )
    return wavelet
