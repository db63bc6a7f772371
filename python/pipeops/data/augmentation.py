"""Random changes to windows that should not change their class."""

import math

import torch
from torch import Tensor

_RIPPLES = 8


def add_noise(windows: Tensor, snr: Tensor | float, generator: torch.Generator) -> Tensor:
    """Adds white noise ``snr`` dB under each window's and channel's power about its mean.

    ``snr`` is one number, or one for each window.
    """
    ratio = 10 ** (-torch.as_tensor(snr, dtype=windows.dtype).reshape(-1, 1, 1) / 20)
    deviation = windows.std(-1, correction=0, keepdim=True)
    return windows + ratio * deviation * torch.randn(
        windows.shape, generator=generator, dtype=windows.dtype
    )


def colour(windows: Tensor, decibels: float, generator: torch.Generator) -> Tensor:
    """Gives each channel a smooth random frequency response, as another load or mounting would.

    The response has a deviation of ``decibels``, of which half the variance is plain gain.
    """
    length = windows.shape[-1]
    mean = windows.mean(-1, keepdim=True)
    # Mirrored, so that the two ends do not meet in a click.
    spectrum = torch.fft.rfft(torch.cat([windows, windows.flip(-1)], -1) - mean)
    ripples = torch.cos(
        torch.arange(_RIPPLES + 1.0)[:, None] * torch.linspace(0, math.pi, length + 1)
    )
    ripples[1:] *= math.sqrt(2 / _RIPPLES)
    response = torch.randn(*windows.shape[:-1], _RIPPLES + 1, generator=generator) @ ripples
    gain = 10 ** (decibels / math.sqrt(2) * response / 20)
    return torch.fft.irfft(spectrum * gain)[..., :length] + mean


def stretch(windows: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Plays each window up to ``share`` faster or slower, as if a pump ran at another speed."""
    length = windows.shape[-1]
    spectra = torch.fft.rfft(torch.cat([windows, windows.flip(-1)], -1), norm="forward")
    factors = torch.empty(len(windows)).uniform_(1 - share, 1 + share, generator=generator)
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
