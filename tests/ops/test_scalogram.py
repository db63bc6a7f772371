import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pipeops
from pipeops import cwt, scalogram
from support.compare import assert_near

FREQUENCIES = np.geomspace(0.002, 0.45, 24)


def exact(x, width, **settings):
    with pipeops.use_backend("reference"):
        return scalogram(x.double(), FREQUENCIES, width=width, **settings)


def worst_decibels(got, wanted, within):
    loud = wanted > wanted.max() * 10 ** (-within / 10)
    return (10 * (got[loud] / wanted[loud]).log10()).abs().max()


@pytest.mark.parametrize("width", [1, 7, 500, 1001])
def test_columns_are_means_of_the_power(backend, width):
    x = torch.randn(1001, dtype=torch.float64)
    power = cwt(x, FREQUENCIES).abs().square()
    columns = [power[:, j * 1001 // width : (j + 1) * 1001 // width].mean(1) for j in range(width)]
    assert_near(scalogram(x, FREQUENCIES, width=width), torch.stack(columns, 1), 1e-10)


def test_quiet_columns_beside_a_burst_are_right(backend):
    x = 10 ** (-50 / 20) * torch.randn(48_000)
    x[20_000:21_000] += torch.randn(1000)
    got = scalogram(x, FREQUENCIES, width=128)
    assert got.min() > 0
    assert worst_decibels(got, exact(x, 128), within=90) < 0.05


@pytest.mark.heavy
def test_each_frequency_of_noise_is_right(kernels):
    x = torch.randn(48_000)
    assert (scalogram(x, FREQUENCIES, width=128) / exact(x, 128) - 1).abs().max() < 1e-4


@pytest.mark.heavy
@given(
    tones=st.lists(st.tuples(st.floats(0.001, 0.49), st.floats(-60, 0)), min_size=1, max_size=3),
    start=st.integers(0, 11_990),
    duration=st.sampled_from([1, 30, 1000, 12_000]),
    width=st.sampled_from([5, 64, 224, 1500]),
    padding=st.sampled_from(["zeros", "reflect"]),
)
def test_cells_within_60_db_are_right_and_none_is_negative(
    kernels, tones, start, duration, width, padding
):
    t = torch.arange(12_000, dtype=torch.float64) - start
    x = sum(
        10 ** (level / 20) * torch.cos(2 * math.pi * frequency * t) for frequency, level in tones
    )
    x = (x * (t.abs() < duration)).float()
    got = scalogram(x, FREQUENCIES, width=width, padding=padding)
    assert got.min() >= 0
    assert worst_decibels(got, exact(x, width, padding=padding), within=60) < 0.05


@pytest.mark.heavy
def test_a_long_column_keeps_its_precision(kernels):
    x = torch.tensor([1.0, 0.0, -1.0, 0.0]).repeat(2**20)
    assert scalogram(x, [0.25], width=1, padding="reflect").item() == pytest.approx(1, abs=1e-5)


def test_silence_has_a_finite_gradient_through_a_logarithm(backend):
    x = torch.zeros(2, 500, requires_grad=True)
    (scalogram(x, FREQUENCIES, width=10) + 1e-12).log().sum().backward()
    assert not x.grad.any()


@pytest.mark.parametrize(("width", "message"), [(9, "9.*8 samples"), (0, "width is 0")])
def test_bad_widths(backend, width, message):
    with pytest.raises(ValueError, match=message):
        scalogram(torch.zeros(8), [0.1], width=width)
