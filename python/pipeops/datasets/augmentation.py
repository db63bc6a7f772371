"""Random changes to ``(batch, channels, time)`` windows that should not change their class."""

import math

import numpy as np
import torch
from torch import Tensor

# Networks are trained with torch's generator, and pipelines with NumPy's.
AnyGenerator = torch.Generator | np.random.Generator

# A random frequency response is a sum of this many cosines over the band, and a constant.
_RIPPLES = 8


def _normal(shape: tuple[int, ...], generator: AnyGenerator) -> Tensor:
    if isinstance(generator, np.random.Generator):
        return torch.from_numpy(generator.standard_normal(shape, np.float32))
    return torch.empty(shape).normal_(generator=generator)


def _uniform(count: int, low: float, high: float, generator: AnyGenerator) -> Tensor:
    if isinstance(generator, np.random.Generator):
        return torch.from_numpy(generator.uniform(low, high, count)).float()
    return torch.empty(count).uniform_(low, high, generator=generator)


def add_noise(windows: Tensor, snr: float | Tensor, generator: AnyGenerator) -> Tensor:
    """Adds white noise ``snr`` dB under each window's and channel's power about its mean.

    ``snr`` is one number, or one for each window.
    """
    ratio = 10 ** (-torch.as_tensor(snr, dtype=windows.dtype).reshape(-1, 1, 1) / 20)
    deviation = windows.std(-1, correction=0, keepdim=True)
    return windows + ratio * deviation * _normal(windows.shape, generator)


def with_noisy_copies(
    windows: Tensor, share: float, snr: tuple[float, float], generator: AnyGenerator
) -> Tensor:
    """Returns the batch, followed by noisy copies of its first windows, ``share`` of them."""
    if not (count := math.ceil(share * len(windows))):
        return windows
    levels = _uniform(count, *snr, generator)
    return torch.cat([windows, add_noise(windows[:count], levels, generator)])


def colour(windows: Tensor, decibels: float, generator: AnyGenerator) -> Tensor:
    """Gives each channel a smooth random frequency response, as another load or mounting would.

    The response has a deviation of ``decibels``, and half of its variance is plain gain.
    """
    length, mean = windows.shape[-1], windows.mean(-1, keepdim=True)
    # The window is mirrored, so that its two ends do not meet in a click.
    mirrored = torch.cat([windows, windows.flip(-1)], -1)
    orders = torch.arange(_RIPPLES + 1, dtype=windows.dtype)[:, None]
    ripples = torch.cos(orders * torch.linspace(0, math.pi, length + 1, dtype=windows.dtype))
    ripples[1:] *= math.sqrt(2 / _RIPPLES)
    response = _normal((*windows.shape[:-1], _RIPPLES + 1), generator) @ ripples
    gain = response.mul_(decibels / math.sqrt(2) * math.log(10) / 20).exp_()
    return torch.fft.irfft(torch.fft.rfft(mirrored - mean) * gain)[..., :length] + mean


def stretch(windows: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Plays each window up to ``share`` faster or slower, as if a pump ran at another speed."""
    length = windows.shape[-1]
    spectra = torch.fft.rfft(torch.cat([windows, windows.flip(-1)], -1), norm="forward")
    factors = _uniform(len(windows), 1 - share, 1 + share, generator)
    return torch.stack(
        [
            torch.fft.irfft(spectrum, 2 * round(length * factor), norm="forward")[:, :length]
            for spectrum, factor in zip(spectra, factors.tolist(), strict=True)
        ]
    )


def shift(windows: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Moves each window by up to ``share`` of its length. Its mirror image fills the space."""
    length = windows.shape[-1]
    reach = int(share * length)
    padded = torch.nn.functional.pad(windows, (reach, reach), "reflect")
    starts = torch.randint(2 * reach + 1, (len(windows),), generator=generator).tolist()
    return torch.stack([row[:, at : at + length] for row, at in zip(padded, starts, strict=True)])
