"""Reflections in an impulse response, by distance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeops import _scalars
from pipeops.signals._arrays import Signal, fast_length, median, one_signal

_OVER_THE_NOISE = 6  # times the envelope's median, which noise passes once in 10^10 samples
_OVER_THE_SKIRTS = 1.5
# The noise is measured locally, since deconvolution leaves less of it toward the end.
_NOISE_SECONDS = 0.05
# The Hilbert transform falls off as one over the distance: past this, by 100 dB.
_HILBERT_REACH = 1 << 16


class Echo(NamedTuple):
    distance: float  # metres to the reflector: half the path
    delay: float  # seconds after the direct sound
    strength: float  # as a share of the direct sound
    decibels: float


def find_echoes(
    response: ArrayLike,
    sample_rate: float,
    *,
    speed: float = 340.0,
    threshold: float = 0.05,
    max_distance: float | None = None,
) -> list[Echo]:
    """The peaks that follow the direct sound in one impulse response, nearest first.

    Delays count from the direct sound, so the recorder's latency does not matter.

    Args:
        response: One channel, as from :func:`impulse_response`.
        sample_rate: In hertz.
        speed: Of sound in the pipe, in metres a second.
        threshold: The weakest echo, as a share of the direct sound.
        max_distance: In metres. Sound that has bounced more than once seems to come from past
            the pipe's end, so give the pipe's length if it is known.
    """
    rate = _scalars.positive("sample_rate", sample_rate)
    speed = _scalars.positive("speed", speed)
    threshold = _scalars.between("threshold", threshold, 0, 1)
    farthest = np.inf if max_distance is None else _scalars.positive("max_distance", max_distance)
    envelope = _envelope(one_signal("response", response))
    noise = _running_median(envelope, _NOISE_SECONDS * rate)
    peaks = np.flatnonzero(envelope > _OVER_THE_NOISE * noise)
    peaks = peaks[envelope[peaks] > envelope[peaks - 1]]
    peaks = peaks[envelope[peaks] >= envelope[peaks + 1]]
    if not len(peaks):
        raise ValueError(
            "the response has no pulse that stands out from its noise; check that this sweep is "
            "the one that was played"
        )
    peaks = _not_ripples(envelope, peaks[envelope[peaks] >= threshold * envelope.max() / 2])
    # A hard wall close by can return more than the microphone got directly.
    first = int(np.argmax(envelope[peaks] >= envelope[peaks].max() / 2))
    before, top, after = (envelope[peaks[first:] + step] for step in (-1, 0, 1))
    times = (
        peaks[first:] + (before - after) / np.minimum(2 * (before - 2 * top + after), -1e-300)
    ) / rate
    delays, strengths = (times[1:] - times[0]).tolist(), (top[1:] / top[0]).tolist()
    return [
        Echo(speed * delay / 2, delay, strength, float(20 * np.log10(strength)))
        for delay, strength in zip(delays, strengths, strict=True)
        if strength >= threshold and speed * delay / 2 <= farthest
    ]


def _envelope(response: Signal) -> Signal:
    """With a zero at each end, so that a pulse can peak at the first sample."""
    length, centred = len(response), response - median(response)
    size = fast_length(length + min(length, _HILBERT_REACH))
    quadrature = np.fft.irfft(-1j * np.fft.rfft(centred, size), size)[:length]
    return np.pad(np.sqrt(centred**2 + quadrature**2), 1)


def _running_median(values: Signal, span: float) -> Signal:
    count = max(int(len(values) / max(span, 256)), 1)
    blocks = values[: len(values) // count * count].reshape(count, -1)
    middles = (np.arange(count) + 0.5) * blocks.shape[1]
    return np.interp(np.arange(len(values)), middles, median(blocks))


def _not_ripples(envelope: Signal, peaks: NDArray[np.intp]) -> NDArray[np.intp]:
    """A pulse of limited band has ripples, which fall off as one over the distance from it."""
    top = int(envelope.argmax())
    half_width = max(int(np.argmax(envelope[top:] < envelope[top] / 2)), 1)
    kept = np.empty(0, np.intp)
    for peak in peaks[np.argsort(-envelope[peaks])]:
        skirts = envelope[kept] * half_width / (1.9 * np.abs(kept - peak))
        if envelope[peak] > _OVER_THE_SKIRTS * skirts.max(initial=0):
            kept = np.append(kept, peak)
    return np.sort(kept)
