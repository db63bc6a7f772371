"""White noise at a set signal-to-noise ratio."""

import torch
from torch import Tensor


def add_noise(windows: Tensor, snr: Tensor | float, generator: torch.Generator) -> Tensor:
    """Adds noise ``snr`` dB under each window's and channel's power about its mean.

    ``snr`` is one number, or one for each window.
    """
    ratio = 10 ** (-torch.as_tensor(snr, dtype=windows.dtype).reshape(-1, 1, 1) / 20)
    deviation = windows.std(-1, correction=0, keepdim=True)
    return windows + ratio * deviation * torch.randn(windows.shape, generator=generator, dtype=windows.dtype)
