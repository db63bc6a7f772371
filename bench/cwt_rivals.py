"""Other Morlet transforms at their best for omega0 = 6. Each is set up for signals like x."""

import math
import os
from pathlib import Path

import numpy as np
import torch

OMEGA0 = 6.0
# PyWavelets' name for the same wavelet, with its centre at one cycle per unit of scale.
PYWT_WAVELET = f"cmor{2 * (OMEGA0 / (2 * math.pi)) ** 2:.6f}-1.0"


def fcwt(x, frequencies, rate, *, threads, reuse_output=False, measured=True):
    import fcwt

    wavelet = fcwt.Morlet(OMEGA0 / (2 * math.pi))
    band = min(frequencies), max(frequencies)
    scales = fcwt.Scales(wavelet, fcwt.FCWT_LOGSCALES, int(rate), *band, len(frequencies))
    # Measured FFTW plans, and no normalising pass.
    engine = fcwt.FCWT(wavelet, threads, measured, False)
    size = max(1 << (x.shape[-1] - 1).bit_length(), 2048)
    if measured and not Path(f"n{size}_t{threads}.wis").exists():
        engine.create_FFT_optimization_plan(size, "FFTW_MEASURE")
    shape = (*x.shape[:-1], len(frequencies), x.shape[-1])
    reused = np.empty(shape, np.complex64) if reuse_output else None

    def call(x, _alive=wavelet):
        out = reused if reuse_output else np.empty(shape, np.complex64)
        signals = x.reshape(-1, shape[-1]).float().contiguous().numpy()
        for signal, rows in zip(signals, out.reshape(-1, *shape[-2:]), strict=True):
            engine.cwt(signal, scales, rows)
        return out

    return call


def _scales(frequencies, rate):
    return OMEGA0 * rate / (2 * math.pi * torch.tensor(frequencies))[:, None]


def _wavelets(scales, lags):
    envelope = torch.exp(-((lags / scales) ** 2) / 2) * 2 / (scales * math.sqrt(2 * math.pi))
    return envelope * torch.exp(1j * OMEGA0 * lags / scales)


def torch_fft(x, frequencies, rate):
    from scipy.fft import next_fast_len

    length, dtype = x.shape[-1], torch.promote_types(x.dtype, torch.float32)
    scales = _scales(frequencies, rate).to(dtype)
    reach = int(5 * scales.max())
    size = next_fast_len(length + min(reach, length), real=True)
    # The bank holds the inverse's scale, which on a GPU would be a pass of its own.
    if reach <= length:
        radians = 2 * math.pi * torch.arange(size) / size
        bank = 2 / size * torch.exp(-((scales * radians - OMEGA0) ** 2) / 2)
    else:  # wavelets cut to the signal
        lags = torch.fft.fftfreq(size, 1 / size)
        bank = torch.fft.fft(_wavelets(scales, lags), norm="forward").real.contiguous()

    def call(x):
        product = torch.fft.fft(x.to(dtype), size)[..., None, :] * bank
        return torch.fft.ifft(product, norm="forward")[..., :length]

    return call


def matrix_product(x, frequencies, rate):
    steps = torch.arange(x.shape[-1])
    wavelets = _wavelets(_scales(frequencies, rate), steps - steps[:, None, None])
    matrix = torch.view_as_real(wavelets).flatten(1).to(x.dtype)
    return lambda x: torch.view_as_complex((x @ matrix).unflatten(-1, (len(frequencies), -1, 2)))


def pywt(x, frequencies, rate):
    import pywt

    scales = rate / np.array(frequencies)
    return lambda x: pywt.cwt(x.numpy(), scales, PYWT_WAVELET, method="fft")[0]


def ptwt(x, frequencies, rate):
    import ptwt

    scales = rate / np.array(frequencies)
    return lambda x: ptwt.cwt(x, scales, PYWT_WAVELET)[0]


def ssqueezepy(x, frequencies, rate):
    os.environ["SSQ_PARALLEL"] = "1"
    import ssqueezepy

    wavelet = ssqueezepy.Wavelet(("morlet", {"mu": OMEGA0, "dtype": "float32"}))
    scales = OMEGA0 * rate / (2 * math.pi * np.array(frequencies[::-1]))
    return lambda x: ssqueezepy.cwt(x.numpy(), wavelet, scales=scales, cache_wavelet=True)[0]


def pooled(transform, width):
    """A transform, then power and pooling in one pass (less a short last part)."""

    def call(x):
        pairs = torch.view_as_real(torch.as_tensor(transform(x)))
        column = pairs.shape[-2] // width
        columns = pairs[..., : column * width, :].view(*pairs.shape[:-2], width, 2 * column)
        return torch.linalg.vector_norm(columns, dim=-1).square() / column

    return call
