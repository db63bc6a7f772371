import inspect

import numpy as np
import pytest
import torch
import vmdpy

from pipeops.compat.vmdpy import VMD


def tones(length, noise=0.1):
    t = np.arange(1, length + 1) / 1000
    clean = np.cos(4 * np.pi * t) + np.cos(48 * np.pi * t) / 4 + np.cos(576 * np.pi * t) / 16
    return clean + noise * np.random.default_rng(0).normal(size=length)


def test_the_signature_is_the_original():
    assert list(inspect.signature(VMD).parameters) == list(inspect.signature(vmdpy.VMD).parameters)


@pytest.mark.parametrize(
    ("length", "gain", "settings"),
    [
        (1000, 1, (2000, 0, 3, 0, 1, 1e-7)),
        (1002, 300, (2000, 0.0, 4, True, 1, 1e-7)),
        (250, 1, (500, 0.4, 2, 0, 0, 1e-5)),
        (400, 1, (2000, 0, 3, 0, 2, 1e-6)),
        (200, 1, (100, 0, 5, 1, 2, 0)),
        (3000, 1, (2000, 0, 6, 0, 1, 1e-4)),
        (100, 1e-7, (2000, 0, 2, 0, 1, 1e-7)),
        (2, 1, (10, 0, 1, 0, 1, 1e-7)),
    ],
)
def test_same_numbers_and_sweeps(cpu_kernels, length, gain, settings):
    results = []
    for function in (VMD, vmdpy.VMD):
        np.random.seed(3)  # noqa: NPY002
        results.append(function(gain * tones(length), *settings))
    for got, right in zip(*results, strict=True):
        assert (got.shape, got.dtype) == (right.shape, right.dtype)
        assert np.abs(got - right).max() <= 1e-9 * np.abs(right).max()


def test_an_odd_length_keeps_its_last_sample_in_place():
    signal = tones(1001, noise=0)
    modes, spectra, _ = VMD(signal, 2000, 0, 3, 0, 1, 1e-7)
    assert (modes.shape, spectra.shape) == ((3, 1001), (1001, 3))
    assert np.abs(modes.sum(0) - signal)[50:-50].max() < 1e-3


def test_silence_gives_zeros():
    modes, _, centres = VMD([0] * 16, 2000, 0, 2, 0, 1, 1e-7)
    assert not modes.any()
    assert centres.tolist() == [[0, 0.25]]


@pytest.mark.parametrize(
    ("signal", "error", "message"),
    [
        ([0, 1, np.nan, 3], ValueError, r"f\[2\] is NaN"),
        (np.ones((4, 4)), ValueError, r"pipeops\.vmd"),
        (np.ones(4, complex), NotImplementedError, "complex128"),
    ],
)
def test_refusals_name_the_cause(signal, error, message):
    with pytest.raises(error, match=message):
        VMD(signal, 2000, 0, 2, 0, 1, 1e-7)


def test_another_default_device_changes_nothing():
    arguments = np.sin(np.arange(2 * 1033)), 2000, 0, 2, 0, 1, 1e-6
    with torch.device("meta"):
        modes = VMD(*arguments)[0]
    np.testing.assert_array_equal(modes, VMD(*arguments)[0])
