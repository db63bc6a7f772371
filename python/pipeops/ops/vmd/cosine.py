"""The cosine transform through a real FFT of the same length.

The mirrored signal's spectrum is this transform times a fixed phase, and a sweep multiplies only
by real numbers. So ``T`` real values do the work of ``2T`` complex ones.
"""

import math

import torch
from torch import Tensor


def _turns(length: int, like: Tensor, sign: int) -> Tensor:
    # A sign, not .conj(): inside an op, a dispatch mode can make torch ignore a lazy conjugate.
    angles = torch.arange(length // 2 + 1, device=like.device, dtype=like.dtype) * (
        math.pi / (2 * length)
    )
    return torch.complex(angles.cos(), sign * angles.sin())


def transform(x: Tensor) -> Tensor:
    """``X[j] = mean over n of x[n] cos(pi j (2n + 1) / (2T))``, along the last axis."""
    length = x.shape[-1]
    # The mean goes round the FFT, whose rounding would spread a large offset over every bin.
    mean = x.mean(-1, keepdim=True)
    folded = torch.cat([x[..., ::2], x[..., 1::2].flip(-1)], -1) - mean
    half = torch.fft.rfft(folded, norm="forward") * _turns(length, x, -1)
    upper = -half.imag[..., 1 : (length + 1) // 2].flip(-1)
    return torch.cat([half.real[..., :1] + mean, half.real[..., 1:], upper], -1)


def inverse(spectrum: Tensor) -> Tensor:
    length = spectrum.shape[-1]
    upper = torch.nn.functional.pad(spectrum[..., (length + 1) // 2 :].flip(-1), (1, 0))
    half = torch.complex(spectrum[..., : length // 2 + 1], -upper) * _turns(length, spectrum, 1)
    folded = torch.fft.irfft(half, length, norm="forward")
    x = torch.empty_like(folded)
    x[..., ::2] = folded[..., : (length + 1) // 2]
    x[..., 1::2] = folded[..., (length + 1) // 2 :].flip(-1)
    return x
