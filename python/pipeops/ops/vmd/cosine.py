"""The cosine transform through a real FFT of the same length.

The mirrored signal's spectrum is this transform times a fixed phase, and a sweep multiplies only
by real numbers. So ``T`` real values do the work of ``2T`` complex ones. On the CPU, kernels do the
steps on either side of the FFT, since torch's many small calls would take longer than the sweeps.
An FFT may pair up the signals of a batch, so NaN goes round it.
"""

import math

import torch
from torch import Tensor

from pipeops.ops._backend import backend_for
from pipeops.ops.vmd import fourier
from pipeops.ops.vmd.kernel import run, slices
from pipeops.ops.vmd.sweep import scaled


def _turns(length: int, like: Tensor, sign: int) -> Tensor:
    # A sign, not .conj(): inside an op, a dispatch mode can make torch ignore a lazy conjugate.
    angles = torch.arange(length // 2 + 1, device=like.device, dtype=like.dtype) * (
        math.pi / (2 * length)
    )
    return torch.complex(angles.cos(), sign * angles.sin())


def transform(x: Tensor) -> tuple[Tensor, Tensor]:
    """The spectra of ``(signals, T)`` over their peaks, and the peaks; NaN if not finite.

    ``X[j] = mean over n of x[n] cos(pi j (2n + 1) / (2T))``.
    """
    signals, length = x.shape
    # The mean goes round the FFT, whose rounding would spread a large offset over every bin.
    if backend_for(x) == "cpu":
        spectra, peak, mean = (x.new_empty(signals, size) for size in (length, 1, 1))
        run("cosine_fold", x, x, spectra, peak, mean)
        run("cosine_turn", x, fourier.rfft(spectra), mean, spectra)
        return spectra, peak
    unit, peak = scaled(x)
    mean, poison = unit.nan_to_num_().mean(1, keepdim=True), 0 * peak
    folded = torch.cat([unit[:, ::2], unit[:, 1::2].flip(1)], 1) - mean
    half = torch.fft.rfft(folded, norm="forward") * _turns(length, x, -1)
    upper = -half.imag[:, 1 : (length + 1) // 2].flip(1)
    return torch.cat([half.real[:, :1] + mean, half.real[:, 1:], upper], 1) + poison, peak + poison


def inverse(spectra: Tensor, peak: Tensor, out: Tensor, order: Tensor | None = None) -> Tensor:
    """Dense ``(signals, K, T)``, taken in ``order`` and times ``peak``, into ``out``.

    Only the peak carries NaN through.
    """
    signals, count, length = spectra.shape
    for part in slices(spectra, signals * count, length):
        if backend_for(spectra) == "cpu":
            shape = part.stop - part.start, length // 2 + 1
            half = spectra.new_empty(shape, dtype=spectra.dtype.to_complex())
            run("cosine_unturn", spectra, spectra, order, part.start, half)
            run("cosine_unfold", spectra, fourier.irfft(half, length), peak, part.start, out)
            continue
        rows = torch.arange(part.start, part.stop, device=spectra.device)
        signal = rows // count
        taken = spectra[signal, rows % count if order is None else order.flatten()[part]]
        upper = torch.nn.functional.pad(taken.nan_to_num_()[:, (length + 1) // 2 :].flip(1), (1, 0))
        half = torch.complex(taken[:, : length // 2 + 1], -upper) * _turns(length, spectra, 1)
        folded = torch.fft.irfft(half, length, norm="forward").mul_(peak[signal])
        unfolded = out.view(-1, length)[part]
        unfolded[:, ::2] = folded[:, : (length + 1) // 2]
        unfolded[:, 1::2] = folded[:, (length + 1) // 2 :].flip(1)
    return out
