"""Unscaled real FFTs of ``(rows, T)`` on the CPU.

For a length with a large prime factor torch plans a chirp transform anew on each call, which takes
ten times as long as running it. Most recordings have such a length, so its plan is kept here.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pipeops.ops._cache import SizedCache

_SMALL_FACTORS = math.factorial(128)
_FEWEST_SAMPLES = 2048


class _Chirp(NamedTuple):
    """With ``c[n] = exp(-i pi n^2 / T)``, the transform is ``c`` times ``(x c) * conj(c)``."""

    turns: Tensor
    response: Tensor

    @property
    def nbytes(self) -> int:
        return self.turns.nbytes + self.response.nbytes


@SizedCache
def _chirp(length: int, dtype: torch.dtype) -> _Chirp:
    bins = length // 2 + 1
    step = 1 << ((length + bins).bit_length() - 3)
    size = -(-(length + bins) // step) * step
    angles = (torch.arange(length, device="cpu").square_() % (2 * length)).double() * (
        math.pi / length
    )
    back = torch.complex(angles.cos().to(dtype), angles.sin().to(dtype))
    lags = torch.cat([back[:bins], back.new_zeros(size - bins - length + 1), back[1:].flip(0)])
    return _Chirp(back.conj_physical(), torch.fft.fft(lags, norm="forward"))


def _is_awkward(length: int) -> bool:
    return length >= _FEWEST_SAMPLES and _SMALL_FACTORS % length != 0


def rfft(x: Tensor) -> Tensor:
    length, bins = x.shape[1], x.shape[1] // 2 + 1
    if not _is_awkward(length):
        return torch.fft.rfft(x).contiguous()
    turns, response = _chirp(length, x.dtype)
    spectrum = torch.fft.fft(x * turns, len(response)).mul_(response)
    return (torch.fft.ifft(spectrum, norm="forward")[:, :bins] * turns[:bins]).contiguous()


def irfft(half: Tensor, length: int) -> Tensor:
    """It may overwrite ``half``."""
    if not _is_awkward(length):
        return torch.fft.irfft(half, length, norm="forward").contiguous()
    turns, response = _chirp(length, half.dtype.to_real())
    half[:, 1 : (length + 1) // 2] *= 2
    # The real part of rfft's transpose, applied to the conjugate.
    weighted = half.conj_physical_().mul_(turns[: half.shape[1]])
    spectrum = torch.fft.ifft(weighted, len(response), norm="forward").mul_(response)
    return (torch.fft.fft(spectrum)[:, :length] * turns).real.contiguous()
