"""Other Morlet transforms, each set up at its best for omega0 = 6 and float32."""

import math
import os
from functools import partial
from pathlib import Path

import numpy as np
import torch

OMEGA0 = 6.0
# PyWavelets' name for the same wavelet, with its centre at one cycle per unit of scale.
PYWT_WAVELET = f"cmor{2 * (OMEGA0 / (2 * math.pi)) ** 2:.6f}-1.0"


def fcwt(x, frequencies, rate, *, threads, reuse_output=False):
    import fcwt

    wavelet = fcwt.Morlet(OMEGA0 / (2 * math.pi))
    scales = fcwt.Scales(
        wavelet, fcwt.FCWT_LOGSCALES, rate, frequencies[0], frequencies[-1], len(frequencies)
    )
    # Measured FFTW plans, and no normalising pass.
    engine = fcwt.FCWT(wavelet, threads, True, False)
    size = max(1 << (len(x) - 1).bit_length(), 2048)
    if not Path(f"n{size}_t{threads}.wis").exists():
        engine.create_FFT_optimization_plan(size, "FFTW_MEASURE")
    signal, shape = x.numpy(), (len(frequencies), len(x))
    reused = np.empty(shape, np.complex64) if reuse_output else None

    def call(_alive=wavelet):
        out = reused if reuse_output else np.empty(shape, np.complex64)
        engine.cwt(signal, scales, out)
        return out

    return call


def torch_fft(x, frequencies, rate):
    from scipy.fft import next_fast_len

    scales = OMEGA0 * rate / (2 * math.pi * torch.tensor(frequencies))[:, None]
    size = next_fast_len(x.shape[-1] + int(5 * scales.max()), real=True)
    radians = 2 * math.pi * torch.arange(size) / size
    bank = 2 / size * torch.exp(-((scales * radians - OMEGA0) ** 2) / 2)

    def call():
        # The bank holds the inverse's scale, which on a GPU would be a pass of its own.
        product = torch.fft.fft(x, size)[..., None, :] * bank
        return torch.fft.ifft(product, norm="forward")[..., : x.shape[-1]]

    return call


def pywt(x, frequencies, rate):
    import pywt

    scales = rate / np.array(frequencies)
    return lambda: pywt.cwt(x.numpy(), scales, PYWT_WAVELET, method="fft")[0]


def ptwt(x, frequencies, rate):
    import ptwt

    scales = rate / np.array(frequencies)
    return lambda: ptwt.cwt(x, scales, PYWT_WAVELET)[0]


def ssqueezepy(x, frequencies, rate):
    os.environ["SSQ_PARALLEL"] = "1"
    import ssqueezepy

    wavelet = ssqueezepy.Wavelet(("morlet", {"mu": OMEGA0, "dtype": "float32"}))
    scales = OMEGA0 * rate / (2 * math.pi * np.array(frequencies[::-1]))
    return lambda: ssqueezepy.cwt(x.numpy(), wavelet, scales=scales, cache_wavelet=True)[0]


def transforms(x, frequencies, rate):
    """Every rival that can do this much work in reasonable time and memory."""
    small, large = len(x) <= 4096, len(x) > 200_000
    rivals = {
        f"fCWT, {threads} thread(s)": partial(fcwt, threads=threads, reuse_output=small)
        for threads in {1, torch.get_num_threads()}
    }
    rivals |= {"torch.fft, cached bank": torch_fft, "pywt": pywt}
    if not large:
        rivals |= {"ssqueezepy": ssqueezepy, "ptwt": ptwt}
    return {name: partial(set_up, x, frequencies, rate) for name, set_up in rivals.items()}


def pooled(set_up, width):
    """A transform, then power and pooling in one pass (less a short last part)."""
    transform = set_up()

    def call():
        pairs = torch.view_as_real(torch.as_tensor(transform()))
        column = pairs.shape[-2] // width
        columns = pairs[..., : column * width, :].view(*pairs.shape[:-2], width, 2 * column)
        return torch.linalg.vector_norm(columns, dim=-1).square() / column

    return call


def scalograms(x, frequencies, rate, width):
    return {
        name: partial(pooled, set_up, width)
        for name, set_up in transforms(x, frequencies, rate).items()
        if name.startswith(("fCWT", "torch"))
    }
