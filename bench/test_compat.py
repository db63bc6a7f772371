"""The stand-ins for other packages, beside those packages and the strongest other way."""

from functools import partial

import numpy as np
import pytest
import torch

from harness.cases import target_of
from harness.race import Rival
from harness.result import Targets
from pipeops import compat
from rivals import cwt, vmd


def _signal_and_scales(wavelet, dtype):
    x = np.random.default_rng(0).standard_normal(48_000, dtype)
    centre = 0.8125 if wavelet == "morl" else 1
    return x, centre * 48_000 / np.geomspace(100, 20_000, 128)


def _transform_by(function, wavelet, dtype):
    x, scales = _signal_and_scales(wavelet, dtype)
    return lambda: function(x, scales, wavelet, method="fft")[0]


def _our_transform(wavelet, dtype):
    return _transform_by(compat.pywt.cwt, wavelet, dtype)


def _pywt(wavelet, dtype):
    import pywt

    return _transform_by(pywt.cwt, wavelet, dtype)


def _torch_fft(wavelet, dtype):
    x, scales = _signal_and_scales(wavelet, dtype)
    return partial(cwt.like_pywt(x, scales, wavelet), x)


@pytest.mark.parametrize(
    ("wavelet", "dtype"),
    [("morl", "float32"), ("cmor1.5-1.0", "float32"), ("cmor1.5-1.0", "float64")],
)
def test_pywt(race, wavelet, dtype):
    tolerance = 1e-9 if dtype == "float64" else 1e-4
    rivals = {
        "PyWavelets": Rival(partial(_pywt, wavelet, dtype), tolerance),
        "torch.fft, cached bank": Rival(partial(_torch_fft, wavelet, dtype), tolerance),
    }
    race(
        f"compat.pywt.cwt, 48,000 x 128, {wavelet}, {dtype}",
        partial(_our_transform, wavelet, dtype),
        rivals,
        targets=Targets(ratio=1, ratio_against={"PyWavelets": target_of(15)}),
    )


_MODES = 12


def _signal():
    return torch.randn(1, 4410, dtype=torch.float64)


def _our_decomposition():
    x = _signal()[0].numpy()

    def call():
        modes, _, centres = compat.vmdpy.VMD(x, vmd.ALPHA, 0, _MODES, 0, 1, 0)
        return modes[None, np.argsort(centres[-1])]

    return call


def _package(module):
    return vmd.package_call(module, _signal(), _MODES, vmd.FIXED_SWEEPS)


def _our_method(decompose):
    x = _signal()
    return lambda: decompose(x, vmd.uniform_starts(_MODES), vmd.FIXED_SWEEPS)[0]


def test_vmdpy(race):
    rivals = {
        "vmdpy": Rival(partial(_package, "vmdpy"), tolerance=1e-9),
        "fast-vmdpy": Rival(partial(_package, "fast_vmdpy"), tolerance=0.02),
        "vmdrs-py": Rival(partial(_package, "vmdrs_py"), tolerance=0.02),
        "Numba": Rival(partial(_our_method, vmd.numba_sweeps), tolerance=0.02),
        "torch sweeps": Rival(partial(_our_method, vmd.torch_sweeps), tolerance=0.02),
    }
    race(
        f"compat.vmdpy.VMD, 1 x 4,410, K {_MODES}, {vmd.FIXED_SWEEPS} sweeps",
        _our_decomposition,
        rivals,
        targets=Targets(ratio=1, ratio_against={"vmdpy": target_of(80)}),
    )
