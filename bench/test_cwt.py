import numpy as np
import pytest
import torch

import cwt_rivals
import pipeops
from answers import check

AUDIO = (48_000, 100, 20_000)
EMISSION = (1_000_000, 20_000, 400_000)


def _work(samples, count, band):
    rate, low, high = band
    return torch.randn(samples), np.geomspace(low, high, count).tolist(), rate


def _check_rows(transform, x, frequencies):
    """Every seventh row of the full call: the whole reference would not fit in memory."""

    def rows(signal):
        if signal.dtype == torch.float64:
            return transform(signal, frequencies[::7])
        return transform(signal, frequencies)[::7]

    check(rows, x)


@pytest.mark.parametrize(
    ("samples", "count", "band", "target"),
    [
        (48_000, 128, AUDIO, 2),
        (44_101, 100, AUDIO, 2),
        (1_000_000, 64, EMISSION, 2),
        (1_024, 64, AUDIO, 1),
    ],
)
def test_cwt(race, samples, count, band, target):
    x, frequencies, rate = _work(samples, count, band)
    _check_rows(lambda x, frequencies: pipeops.cwt(x, frequencies, rate), x, frequencies)
    race(
        f"cwt, {samples:,} samples x {count} frequencies",
        lambda: pipeops.cwt(x, frequencies, rate),
        cwt_rivals.transforms(x, frequencies, rate),
        target=target,
    )


@pytest.mark.parametrize(
    ("samples", "count", "band", "width", "target"),
    [
        (48_000, 128, AUDIO, 128, 10),
        (44_101, 100, AUDIO, 200, 10),
        (1_000_000, 64, EMISSION, 224, 5),
    ],
)
def test_scalogram(race, samples, count, band, width, target):
    x, frequencies, rate = _work(samples, count, band)

    def scalogram(x, frequencies):
        return pipeops.scalogram(x, frequencies, rate, width=width)

    _check_rows(scalogram, x, frequencies)
    race(
        f"scalogram, {samples:,} samples x {count} frequencies to {width} columns",
        lambda: scalogram(x, frequencies),
        cwt_rivals.scalograms(x, frequencies, rate, width),
        target=target,
        most_mb=100,
    )
