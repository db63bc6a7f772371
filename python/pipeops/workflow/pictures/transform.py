"""The power of a stretch: by the kernel, or by NumPy where that is quicker than loading torch."""

import math
import sys

import numpy as np
from numpy.typing import NDArray

from pipeops import _threads
from pipeops.data.recordings import Samples
from pipeops.signals._arrays import fast_length

# A Gaussian is lost in float32's rounding this far from its middle.
DEVIATIONS = 5.5
# Padded samples times frequencies. NumPy takes about as long over these as torch does to load.
_WORTH_TORCH = 1 << 27


def pooled_power(x: Samples, carriers: NDArray[np.float64], width: int, omega0: float) -> Samples:
    """``scalogram`` with reflection, at a rate of 1, of a length that ``width`` divides."""
    reach = math.ceil(DEVIATIONS * omega0 / (2 * np.pi * carriers.min()))
    work = len(x) * (x.shape[1] + 2 * reach) * len(carriers)
    if "torch" not in sys.modules and work < _WORTH_TORCH and 1 <= omega0 <= 1000:
        return _by_numpy(x, carriers, width, omega0, reach)
    import torch

    from pipeops import ops

    signal = torch.from_numpy(x)
    return ops.scalogram(signal, carriers, width=width, omega0=omega0, padding="reflect").numpy()


def _by_numpy(
    x: Samples, carriers: NDArray[np.float64], width: int, omega0: float, reach: int
) -> Samples:
    length, size = x.shape[1], fast_length(x.shape[1] + 2 * reach)
    spectrum = np.fft.fft(np.pad(x, [(0, 0), (reach, size - length - reach)], "reflect"))

    def row(carrier: float) -> Samples:
        centre, spread = carrier * size, carrier * size / omega0
        bins = np.arange(int(centre - DEVIATIONS * spread), int(centre + DEVIATIONS * spread) + 2)
        # A band may pass the Nyquist frequency, and then folds round.
        gains = np.bincount(bins % size, 2 * np.exp(-(((bins - centre) / spread) ** 2) / 2), size)
        waves = np.fft.ifft(spectrum * gains.astype(np.float32))[:, reach : reach + length]
        pairs = waves.reshape(len(x), width, -1).view(np.float32)
        return np.einsum("ijk,ijk->ij", pairs, pairs) * (width / length)

    return np.stack(list(_threads.mapped(row, carriers.tolist())), 1)
