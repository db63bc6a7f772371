import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeops import signals
from pipeops.signals._arrays import median


def test_a_hit_by_hand():
    x = np.zeros(100)
    x[10:16], x[40], x[70] = (0.2, -0.5, 1, 0, 0, 0.3), 0.09, -0.1
    first, second = signals.detect_hits(x, 1000, hold=0.003)
    assert first == pytest.approx((0.010, 0.016, 0.012, 1, 120, 0.002, 3, 1.38e-3))
    assert (second.start, second.decibels) == pytest.approx((0.07, 100))
    assert len(signals.detect_hits(x, 1000, hold=0.002)) == 3
    assert len(signals.detect_hits(x, 1000, hold=0.003, peak=5)) == 1


@given(st.sets(st.integers(0, 19), min_size=1, max_size=6), st.floats(-9, 4), st.floats(-50, 50))
def test_ringing_bursts_are_found_whatever_the_gain_and_offset(slots, exponent, offset):
    random, starts = np.random.default_rng(0), 3000 * np.array(sorted(slots))
    x, time = random.normal(0, 0.005, 61_000), np.arange(1000)
    for start in starts:
        x[start : start + 1000] += random.uniform(0.3, 1) * np.cos(0.9 * time) * np.exp(-time / 150)
    hits = signals.detect_hits(10**exponent * (x + offset), 1e6)
    assert [hit.start for hit in hits] == pytest.approx(starts / 1e6)


@pytest.mark.parametrize("deviation", [0, 0.2, 0.3, 0.6, 0.9, 2, 100])
def test_noise_has_no_hits_however_coarsely_it_is_digitised(deviation):
    noise = np.random.default_rng(0).normal(0, deviation, 200_000).round().astype(np.int16)
    assert signals.detect_hits(noise, 1e6) == []
    noise[500] = 30_000
    assert [hit.peak for hit in signals.detect_hits(noise, 1e6)] == [30_000]


def test_attenuation_and_the_surveillance_distance():
    assert signals.decibels([1e-6, -0.01]) == pytest.approx([0, 80])
    assert signals.attenuation([2, 0.2, 0.02]) == pytest.approx([0, 20, 40])
    metres = np.array([12, 0, 4, 8, 8])
    volts = 3 * 10 ** (-2.5 * metres / 20) * [1, 1, 1, 2, 0.5]
    assert signals.surveillance_distance(metres, volts) == pytest.approx(10)
    with pytest.raises(ValueError, match=r"only 30 dB of the 40.*past 12"):
        signals.surveillance_distance(metres, volts, 40)


@pytest.mark.parametrize("x", [[], [[1.0, 2.0]], [1.0, np.nan], [1j], "loud"])
def test_refusals(x):
    with pytest.raises((TypeError, ValueError), match=r"^x h"):
        signals.detect_hits(x, 1e6)


@given(st.integers(1, 300), st.integers(1, 50))
def test_the_median_is_numpys(length, levels):
    values = np.random.default_rng(length).integers(levels, size=(2, length)) - 7.25
    np.testing.assert_array_equal(median(values), np.median(values, 1))


def test_float32_gives_the_hits_of_float64():
    x = (5 + np.random.default_rng(0).normal(0, 0.001, 9000)).astype(np.float32)
    x[4000:4400] += np.cos(np.arange(400)) * np.exp(-np.arange(400) / 80)
    (single,), (double,) = (signals.detect_hits(each, 1e6) for each in (x, x.astype(float)))
    assert single == pytest.approx(double, rel=1e-5)
