"""Acoustic-emission hits, and how far away a sensor can hear them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeops import _scalars
from pipeops.signals._arrays import Signal, median, one_signal

_MICROVOLT = 1e-6
_MEDIAN_OF_UNIT_NOISE = 0.6745  # of its absolute value, if it is Gaussian


class Hit(NamedTuple):
    start: float  # seconds, at the first sample over the threshold
    end: float  # seconds, just after the last
    peak_time: float
    peak: float  # in the signal's units, from its median
    decibels: float  # of the peak, re 1 microvolt if the signal is in volts
    rise_time: float
    counts: int  # upward crossings of the threshold
    energy: float  # the integral of the squared signal


def decibels(voltage: ArrayLike, reference: float = _MICROVOLT) -> Signal:
    """``20 log10(|voltage| / reference)``."""
    with np.errstate(divide="ignore"):
        return 20 * np.log10(
            np.abs(np.asarray(voltage, float)) / _scalars.positive("reference", reference)
        )


def detect_hits(
    x: ArrayLike,
    sample_rate: float,
    *,
    threshold: float = 0.1,
    peak: float | None = None,
    hold: float = 0.001,
    min_snr: float = 16.0,
) -> list[Hit]:
    """The bursts in one signal that pass a share of its peak, in order.

    Args:
        x: One channel. Its median is taken as zero.
        sample_rate: In hertz.
        threshold: The share of the peak that starts a hit.
        peak: In place of the signal's own, to keep one threshold over several stretches.
        hold: The seconds under the threshold that end a hit.
        min_snr: The threshold stays this many dB over the background's deviation, so that plain
            noise has no hits. At 16 dB, one Gaussian sample in 3.5 billion passes it.
    """
    x = one_signal("x", x, keep_float32=True)
    rate = _scalars.positive("sample_rate", sample_rate)
    threshold = _scalars.between("threshold", threshold, 1e-9, 1)
    quiet = _scalars.between("hold", hold, 0, 1e9) * rate
    margin = 10 ** (_scalars.between("min_snr", min_snr, -200, 200) / 20)
    x = x - median(x)
    size = np.abs(x)
    peak = float(size.max()) if peak is None else _scalars.positive("peak", peak)
    level = max(threshold * peak, margin * _background(size))
    over = np.flatnonzero(size >= level if level else size > 0)
    if not len(over):
        return []
    breaks = np.flatnonzero(np.diff(over) - 1 >= max(quiet, 1))
    hits = []
    for first, last in zip(
        over[np.r_[0, breaks + 1]].tolist(), over[np.r_[breaks, -1]].tolist(), strict=True
    ):
        burst = x[first : last + 1]
        top = first + int(size[first : last + 1].argmax())
        high = burst >= level
        hits.append(
            Hit(
                start=first / rate,
                end=(last + 1) / rate,
                peak_time=top / rate,
                peak=float(size[top]),
                decibels=float(decibels(size[top])),
                rise_time=(top - first) / rate,
                counts=int(high[0] + np.count_nonzero(high[1:] & ~high[:-1])),
                energy=float(np.square(burst, dtype=np.float64).sum()) / rate,
            )
        )
    return hits


def _background(size: NDArray[np.floating]) -> float:
    """The deviation of what lies between the hits."""
    typical = float(median(size))
    if typical:
        return typical / _MEDIAN_OF_UNIT_NOISE
    # Noise under one step of the converter is mostly exact zeros, and now and then that step.
    step = float(size.min(where=size > 0, initial=np.inf))
    return step / 2 if np.count_nonzero(size == step) > 0.001 * len(size) + 1 else 0.0


def attenuation(amplitudes: ArrayLike, reference: float | None = None) -> Signal:
    """How many dB each amplitude lies under ``reference``, which is the first by default."""
    values = one_signal("amplitudes", amplitudes)
    _scalars.positive("the smallest amplitude", values.min())
    return 0 - decibels(values, values[0] if reference is None else reference)


def surveillance_distance(
    distances: ArrayLike, amplitudes: ArrayLike, limit: float = 25.0
) -> float:
    """The distance at which a test source has lost ``limit`` dB against the nearest measurement.

    ``amplitudes`` are its peaks, not in dB, at ``distances``. Repeats are averaged in dB. The
    answer is interpolated at the first crossing, and never extrapolated.
    """
    where, loss = one_signal("distances", distances), attenuation(amplitudes)
    limit = _scalars.positive("limit", limit)
    if len(where) != len(loss):
        raise ValueError(
            f"there are {len(where)} distances and {len(loss)} amplitudes; pass one for each"
        )
    where, place = np.unique(where, return_inverse=True)
    loss = np.bincount(place, loss) / np.bincount(place)
    loss -= loss[0]
    beyond = int(np.argmax(loss >= limit - 1e-9))
    if not beyond:
        raise ValueError(
            f"the signal loses only {loss.max():.3g} dB of the {limit:g} allowed, so the sensor "
            f"reaches past {where[-1]:g}; add measurements from farther away"
        )
    pair = slice(beyond - 1, beyond + 1)
    return float(np.interp(limit, loss[pair], where[pair]))
