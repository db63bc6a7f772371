from dataclasses import dataclass
from functools import partial

import torch

import pipeops
from harness.answers import check
from harness.calls import bound
from harness.cases import Case, each_of, target_of
from harness.race import Rival
from rivals import vmd

_PACKAGES = {"fast-vmdpy": "fast_vmdpy", "vmdrs-py": "vmdrs_py", "vmdpy": "vmdpy"}


@dataclass(frozen=True)
class Modes(Case):
    batch: int
    length: int
    count: int
    sweeps: int

    def shape(self):
        return f"vmd, {self.batch:,} x {self.length:,}, K {self.count}, {self.sweeps} sweeps"

    def signals(self):
        """Returns noise with a tone near each mode's start, so that every side finds the same."""
        x = torch.randn(self.batch, self.length, dtype=self.dtype)
        time = torch.arange(self.length, dtype=self.dtype)
        for start in vmd.uniform_starts(self.count):
            x += torch.sin(2 * torch.pi * (start + 0.1 / self.count) * time)
        return x.requires_grad_(self.backward)

    def decompose(self, x):
        return pipeops.vmd(x, self.count, tol=0, max_iter=self.sweeps).modes


def ours(case):
    return bound(case.decompose, case.signals())


def _our_method(decompose, case):
    starts = vmd.uniform_starts(case.count)
    return bound(lambda x: decompose(x, starts, case.sweeps)[0], case.signals())


def _package(module, case):
    return vmd.package_call(module, case.signals(), case.count, case.sweeps)


def _package_names(case):
    """The packages have only float64, and only fast-vmdpy lets one choose the number of sweeps."""
    if case.dtype != torch.float64:
        return []
    return list(_PACKAGES) if case.sweeps == vmd.FIXED_SWEEPS else ["fast-vmdpy"]


def _rivals(case):
    set_ups = {
        "Numba": partial(_our_method, vmd.numba_sweeps, case),
        "torch sweeps": partial(_our_method, vmd.torch_sweeps, case),
    }
    for name in _package_names(case):
        set_ups[name] = partial(_package, _PACKAGES[name], case)
    return {name: Rival(set_up, tolerance=0.02) for name, set_up in set_ups.items()}


# Numba compiles for the machine's widest instructions, so narrower kernels have no target.
_HAS_WIDEST_SET = (
    torch.backends.cpu.get_cpu_capability() != "AVX512" or pipeops.instruction_set() == "avx512"
)
_TARGET = 1 if _HAS_WIDEST_SET else None
MODES = Modes(8, 5200, 9, 200, dtype=torch.float64, target=_TARGET, headline="vmd")


@each_of(
    MODES,
    MODES.but(batch=2, sweeps=vmd.FIXED_SWEEPS, headline="vmd"),
    MODES.but(batch=6, length=4410, count=12),
    Modes(2048, 101, 3, 30, target=_TARGET),
    Modes(2, 500_000, 3, 20, target=_TARGET),
    Modes(1, 2003, 32, 50, threads=1, target=_TARGET),
    Modes(1, 100, 2, 50, target=None),
)
def test_vmd(race, case):
    tolerance = case.tolerance if case.dtype == torch.float64 else 1e-2
    check(case.decompose, case.signals()[:1, :20_000], tolerance=tolerance)
    packages = _package_names(case)
    race(
        str(case),
        partial(ours, case),
        _rivals(case),
        popular="vmdpy" if "vmdpy" in packages else None,
        **case.terms(ratio_against=dict.fromkeys(packages, target_of(50))),
    )
