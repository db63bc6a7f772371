from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

from pipeops import compat


def _original(name, function, arguments):
    return partial(getattr(import_module(name), function), *arguments)


def _race_original(race, work, name, function, arguments, tolerance, **terms):
    ours = partial(getattr(getattr(compat, name), function), *arguments)
    set_up = partial(_original, name, function, arguments)
    if find_spec(name):  # if it is not, the race names it
        for got, right in zip(ours(), set_up()(), strict=True):
            assert np.abs(got - right).max() <= tolerance * np.abs(right).max()
    race(work, partial(partial, ours), {name: set_up}, **terms)


@pytest.mark.parametrize("wavelet", ["cmor1.5-1.0", "morl"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pywt(race, wavelet, dtype):
    x = np.random.default_rng(0).normal(size=48_000).astype(dtype)
    scales = (0.8125 if wavelet == "morl" else 1) * 48_000 / np.geomspace(100, 20_000, 128)
    work = f"compat.pywt.cwt, 48,000 samples x 128 scales, {wavelet}, {dtype}"
    tolerance = 1e-9 if dtype == "float64" else 1e-4
    is_largest = (dtype, wavelet) == ("float64", "cmor1.5-1.0")
    cause = "its FFTs and 98 MB of output cost twice those of float32" if is_largest else None
    arguments = x, scales, wavelet, 1.0, "fft"
    _race_original(race, work, "pywt", "cwt", arguments, tolerance, target=15, cause=cause)


def test_vmdpy(race):
    x = np.random.default_rng(0).normal(size=4410)
    work = "compat.vmdpy.VMD, 4,410 samples, 12 modes, 499 sweeps"
    _race_original(race, work, "vmdpy", "VMD", (x, 2000, 0, 12, 0, 1, 0), 1e-9, target=80)
