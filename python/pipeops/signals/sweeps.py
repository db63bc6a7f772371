"""A sine sweep to play into a pipe, and the impulse response that its recording gives."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeops import _scalars
from pipeops.signals._arrays import Signal, one_signal

_MOST_SAMPLES = 2**27
_FADE = 0.01  # of the sweep, at each end
_OUT_OF_BAND = 1e-3  # of the sweep's power at its typical frequency


def sweep(
    low: float = 100.0, high: float = 6000.0, seconds: float = 1.0, sample_rate: float = 44_100
) -> Signal:
    """A linear sine sweep of amplitude 1, from ``low`` to ``high`` hertz, faded in and out."""
    from scipy.signal import chirp
    from scipy.signal.windows import tukey

    rate = _scalars.positive("sample_rate", sample_rate)
    low, high = _scalars.interval("the sweep", (low, high), 0, rate / 2)
    length = round(_scalars.between("seconds", seconds, 8 / rate, _MOST_SAMPLES / rate) * rate)
    return chirp(np.arange(length) / rate, low, seconds, high, phi=-90) * tukey(length, 2 * _FADE)


def impulse_response(recording: ArrayLike, sweep: ArrayLike, *, lead: int = 0) -> Signal:
    """The response, within the sweep's band, that turns ``sweep`` into ``(..., T)`` ``recording``.

    Both are at one rate. The result has the recording's shape, and sample ``lead`` is no delay:
    a band-limited pulse starts before its peak, which a lead keeps whole.
    """
    from scipy import fft

    played = one_signal("sweep", sweep)
    shape: tuple[int, ...] = np.shape(recording) or (1,)
    heard = one_signal("recording", np.ravel(recording)).reshape(shape)
    length = shape[-1]
    if played.min() == played.max():
        raise ValueError("the sweep is silent; pass the signal that was played")
    if length < np.ptp(np.flatnonzero(played)):
        raise ValueError(
            f"the recording has {length} samples and the sweep {len(played)}, but the recording "
            "must hold the whole sweep and its echoes; check that they are not swapped"
        )
    size = fft.next_fast_len(length + len(played), real=True)
    spectrum = fft.rfft(played - played.mean(), size)
    power = spectrum.real**2 + spectrum.imag**2
    # Outside the sweep's band, plain division would amplify noise without bound.
    inverse = spectrum.conj() / (power + _OUT_OF_BAND * np.average(power, weights=power))
    response = fft.irfft(fft.rfft(heard - heard.mean(-1, keepdims=True), size) * inverse, size)
    return np.roll(response, _scalars.integer("lead", lead, 0, len(played)), -1)[..., :length]


def onset(x: ArrayLike, threshold: float = 0.2) -> NDArray[np.intp]:
    """For ``(..., channels, T)``, the first sample that reaches a share of the peak."""
    values = np.asarray(x, float)
    size = np.abs(values - values.mean(-1, keepdims=True)).max(-2)
    share = _scalars.between("threshold", threshold, 0, 1)
    return np.argmax(size >= share * size.max(-1, keepdims=True), -1)
