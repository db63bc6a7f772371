"""Other Morlet transforms. Each function sets one up for signals like `x`, and returns its call."""

import math
import os
from functools import partial
from pathlib import Path

import numpy as np
import torch

from harness.timing import fastest_for
from pipeops.ops._library import widened
from rivals.openmp import keeping_thread_count

OMEGA0 = 6.0
# PyWavelets' name for the same wavelet, with its centre at one cycle per unit of scale.
PYWT_WAVELET = f"cmor{2 * (OMEGA0 / (2 * math.pi)) ** 2:.6f}-1.0"

_DEVIATIONS = 5  # A wavelet is negligible this many standard deviations from its middle.
_FCWT_PEAK = math.sqrt(2 * math.pi) / math.pi**0.25  # the height of fCWT's filters; ours is 2
_SMALLEST_PLAN, _LARGEST_PLAN = 1 << 11, 1 << 16
_ALIGNED_SAMPLES = 8
_STRETCH = 1 << 14  # A transform of this many samples stays in the caches.


def _fft_size(length):
    return 1 << (length - 1).bit_length()


def _fcwt_engine(frequencies, rate, length, *, omega0=OMEGA0, threads, measured=True):
    """Returns a function that writes one signal's transform, highest frequency first, into `out`.

    The frequencies are evenly spaced, in hertz or in octaves. fCWT's own normalising pass is
    left off, and the signal is scaled instead.
    """
    import fcwt

    low, high, count = min(frequencies), max(frequencies), len(frequencies)
    wavelet = fcwt.Morlet(omega0 / (2 * math.pi))
    if np.allclose(np.diff(frequencies, 2), 0, atol=1e-6):
        # With this spacing, fCWT stops one step short of the highest frequency that it is given.
        spacing, high = fcwt.FCWT_LINFREQS, high + (high - low) / (count - 1)
    else:
        spacing = fcwt.FCWT_LOGSCALES
    scales = fcwt.Scales(wavelet, spacing, int(rate), low, high, count)
    size = _fft_size(length)
    measured = measured and size >= _SMALLEST_PLAN
    engine = fcwt.FCWT(wavelet, threads, measured, False)
    if measured and not Path(f"n{size}_t{threads}.wis").exists():
        with keeping_thread_count():
            engine.create_FFT_optimization_plan(max(size, _LARGEST_PLAN), "FFTW_MEASURE")
    gain = np.float32(2 / (_FCWT_PEAK * size))

    def transform(signal, out):
        with keeping_thread_count():
            engine.cwt(gain * signal, scales, out)

    transform.wavelet = wavelet  # The engine points to it, but does not keep it alive.
    return transform


def _signals(x):
    return x.reshape(-1, x.shape[-1]).float().numpy()


def _thread_counts():
    """fCWT is faster on one thread if its transforms are short."""
    return sorted({1, torch.get_num_threads()})


def fcwt(x, frequencies, rate, *, tune=True):
    """fCWT for falling frequencies, with measured FFTW plans and its best number of threads.

    Without `tune`, it measures nothing and takes one thread, as is best for a first call.
    """
    # A measured plan gives wrong values unless each row of the output is aligned as the first is.
    length = x.shape[-1]
    padded = length + -length % _ALIGNED_SAMPLES

    def with_threads(threads):
        engine = _fcwt_engine(frequencies, rate, padded, threads=threads, measured=tune)

        def transform(x):
            out = np.empty((*x.shape[:-1], len(frequencies), padded), np.complex64)
            signals = np.pad(_signals(x), ((0, 0), (0, padded - length)))
            for signal, rows in zip(signals, out.reshape(-1, *out.shape[-2:]), strict=True):
                engine(signal, rows)
            return out[..., :length]

        return transform

    return fastest_for(x, [with_threads(count) for count in (_thread_counts() if tune else [1])])


def _mean_power(transform, columns, column):
    """Returns the mean of |W|^2 over the first `columns` runs of `column` samples, in one pass."""
    pairs = torch.view_as_real(torch.as_tensor(transform))
    runs = pairs[..., : column * columns, :].view(*pairs.shape[:-2], columns, 2 * column)
    return torch.linalg.vector_norm(runs, dim=-1).square() / column


def _fcwt_in_stretches(frequencies, rate, length, width, *, stretch, margin, **settings):
    """Returns a scalogram that transforms `stretch` samples at a time, into one reused buffer.

    The `margin` samples at each end of a stretch only lead into those that are kept.
    """
    engine = _fcwt_engine(frequencies, rate, stretch, **settings)
    buffer = np.empty((len(frequencies), stretch), np.complex64)
    column = length // width
    columns_at_once = (stretch - 2 * margin) // column

    def scalogram(x):
        signals = _signals(x)
        if stretch != length:
            signals = np.pad(signals, ((0, 0), (margin, stretch)))
        out = torch.empty(len(signals), len(frequencies), width)
        for signal, image in zip(signals, out, strict=True):
            for first in range(0, width, columns_at_once):
                start, columns = first * length // width, min(columns_at_once, width - first)
                engine(signal[start : start + stretch], buffer)
                image[:, first : first + columns] = _mean_power(buffer[:, margin:], columns, column)
        out = out.view(*x.shape[:-1], len(frequencies), width)
        return out.flip(-2) if frequencies[0] < frequencies[-1] else out

    return scalogram


def fcwt_scalogram(x, frequencies, rate, width, omega0=OMEGA0):
    """fCWT and then pooling, on whole signals or on stretches of them, whichever is faster."""
    length = x.shape[-1]
    margin = int(_DEVIATIONS * _scales(frequencies, rate, omega0).max())
    cuts = [(length, 0)] if length <= _LARGEST_PLAN else []
    for stretch in (_STRETCH, _LARGEST_PLAN):
        if 2 * (2 * margin + length // width) < stretch < length:
            cuts.append((stretch, margin))
    make = partial(_fcwt_in_stretches, frequencies, rate, length, width, omega0=omega0)
    choices = [
        make(stretch=stretch, margin=margin, threads=threads)
        for stretch, margin in cuts
        for threads in _thread_counts()
    ]
    return fastest_for(x, choices)


def _scales(frequencies, rate, omega0=OMEGA0):
    """Returns each wavelet's standard deviation in samples, as a column."""
    return omega0 * rate / (2 * math.pi * torch.tensor(frequencies))[:, None]


def _wavelets(scales, lags, omega0=OMEGA0):
    envelope = torch.exp(-((lags / scales) ** 2) / 2) * 2 / (scales * math.sqrt(2 * math.pi))
    return envelope * torch.exp(1j * omega0 * lags / scales)


def torch_fft(x, frequencies, rate, omega0=OMEGA0):
    """One FFT of each signal, a product with a cached bank of filters, and the inverse FFTs."""
    from scipy.fft import next_fast_len

    length, dtype = x.shape[-1], torch.promote_types(x.dtype, torch.float32)
    scales = _scales(frequencies, rate, omega0).to(dtype)
    reach = int(_DEVIATIONS * scales.max())
    size = next_fast_len(length + min(reach, length), real=True)
    # The bank holds the inverse's scale, which on a GPU would be a pass of its own.
    if reach <= length:
        radians = 2 * math.pi * torch.arange(size) / size
        bank = 2 / size * torch.exp(-((scales * radians - omega0) ** 2) / 2)
    else:
        # The longest wavelets outreach the signal, so they are cut to its length.
        lags = torch.fft.fftfreq(size, 1 / size)
        bank = torch.fft.fft(_wavelets(scales, lags, omega0), norm="forward").real.contiguous()

    def call(x):
        product = torch.fft.fft(x.to(dtype), size)[..., None, :] * bank
        return torch.fft.ifft(product, norm="forward")[..., :length]

    return call


def matrix_product(x, frequencies, rate):
    """One product with every wavelet at every position, which suits very short signals."""
    steps = torch.arange(x.shape[-1])
    wavelets = _wavelets(_scales(frequencies, rate), steps - steps[:, None, None])
    matrix = torch.view_as_real(wavelets).flatten(1).to(x.dtype)
    return lambda x: torch.view_as_complex((x @ matrix).unflatten(-1, (len(frequencies), -1, 2)))


def pywt(x, frequencies, rate):
    import pywt

    scales = rate / np.array(frequencies)
    return lambda x: pywt.cwt(widened(x).numpy(), scales, PYWT_WAVELET, method="fft")[0]


def ptwt(x, frequencies, rate):
    import ptwt

    scales = rate / np.array(frequencies)
    return lambda x: ptwt.cwt(widened(x), scales, PYWT_WAVELET)[0]


def ssqueezepy(x, frequencies, rate):
    os.environ["SSQ_PARALLEL"] = "1"
    import ssqueezepy

    dtype = widened(x).numpy().dtype.name
    wavelet = ssqueezepy.Wavelet(("morlet", {"mu": OMEGA0, "dtype": dtype}))
    scales = OMEGA0 * rate / (2 * math.pi * np.sort(frequencies)[::-1])
    return lambda x: ssqueezepy.cwt(widened(x).numpy(), wavelet, scales=scales, cache_wavelet=True)[
        0
    ]


def pooled(transform, width):
    """Returns a scalogram made of a transform. Samples left over at the end are dropped."""
    return lambda x: _mean_power(transform(x), width, x.shape[-1] // width)


def like_pywt(x, scales, wavelet):
    """`torch.fft` with a cached bank of PyWavelets' own filters, taken from an impulse."""
    import pywt
    from scipy.fft import next_fast_len

    length = len(x)
    reach = math.ceil(pywt.ContinuousWavelet(wavelet).upper_bound * max(scales)) + 2
    impulse = np.zeros(2 * reach + 1, x.dtype)
    impulse[reach] = 1
    filters = torch.from_numpy(pywt.cwt(impulse, scales, wavelet, method="fft")[0])
    size = next_fast_len(length + reach, real=True)
    if filters.is_complex():
        forward, inverse = torch.fft.fft, torch.fft.ifft
    else:
        forward, inverse = torch.fft.rfft, torch.fft.irfft
    bank = forward(filters, size, norm="forward")

    def transform(x):
        product = forward(torch.from_numpy(x), size) * bank
        return inverse(product, size, norm="forward")[:, reach : reach + length].numpy()

    return transform
