from dataclasses import dataclass
from functools import partial

import torch

import pipeops
from harness.answers import check
from harness.calls import bound
from harness.cases import Case, each_of, target_for, target_of
from harness.race import Rival
from pipeops.ops._library import widened

_CHECKED_STEPS = 600  # The reference is a loop in Python.


@dataclass(frozen=True)
class Scan(Case):
    batch: int
    dim: int
    length: int
    states: int = 16
    over_jax: float | None = None  # the least ratio against JAX

    def shape(self):
        return f"selective_scan, {self.batch:,} x {self.dim:,} x {self.length:,}, N {self.states}"

    def inputs(self):
        u = self.noise(self.batch, self.dim, self.length)
        delta = self.noise(self.batch, self.dim, self.length).sub_(4).exp_()
        B = self.noise(self.batch, self.states, self.length)
        C = self.noise(self.batch, self.states, self.length)
        A = -torch.arange(1, self.states + 1, dtype=self.dtype).repeat(self.dim, 1)
        D = torch.ones(self.dim, dtype=self.dtype)
        return [tensor.requires_grad_(self.backward) for tensor in (u, delta, A, B, C, D)]


def ours(case):
    return bound(pipeops.selective_scan, *case.inputs())


def _with_channels_last(scan, case):
    """Returns the call of a scan of `(batch, time, channels)`, on inputs already in that order."""

    def laid_out(tensor):
        if tensor.ndim < 3:
            return tensor
        return tensor.detach().mT.contiguous().mT.requires_grad_(case.backward)

    def in_our_axes(u, delta, A, B, C, D):
        return scan(u.mT, delta.mT, A, B.mT, C.mT, D).mT

    return bound(in_our_axes, *map(laid_out, case.inputs()))


def _jax(case):
    from rivals import scan_jax

    return scan_jax.scan_call(*case.inputs())


def _numba(case):
    from rivals import scan_numba

    return _with_channels_last(scan_numba.scan, case)


def _mambapy(case):
    """Its loop over time is the faster forward on wide steps, but its backward is quadratic."""
    from mambapy.mamba import MambaBlock, MambaConfig

    with torch.random.fork_rng([]):
        block = MambaBlock(MambaConfig(case.dim, 1, d_state=case.states, expand_factor=1))
    in_a_loop = case.batch * case.dim > 100 and not case.backward
    scan = block.selective_scan_seq if in_a_loop else block.selective_scan
    # Its state is never a half type, so its inputs cannot be either.
    return _with_channels_last(lambda *inputs: scan(*map(widened, inputs)), case)


def _rivals(case):
    set_ups = {"JAX": _jax, "Numba": _numba, "mambapy": _mambapy}
    tolerance = max(case.tolerance, 1e-4)
    return {name: Rival(partial(set_up, case), tolerance) for name, set_up in set_ups.items()}


SCAN = Scan(
    3,
    96,
    3901,
    target=target_of(2),
    over_jax=target_for(avx2=9, avx512=15),
    headline="selective_scan",
)
WITH_BACKWARD = SCAN.but(
    backward=True,
    over_jax=target_for(avx2=28, avx512=40),
    headline="selective_scan, with backward",
)
_NEARBY = {"batch": 4, "dim": 128, "length": 2503, "channels_last": True}


@each_of(
    SCAN,
    SCAN.but(**_NEARBY),
    WITH_BACKWARD,
    WITH_BACKWARD.but(**_NEARBY),
    Scan(1024, 16, 100, 4),
    Scan(1, 16, 200_003),
    Scan(2, 48, 2003, dtype=torch.float64, threads=1),
    Scan(1, 1536, 503, dtype=torch.bfloat16, channels_last=True),
    Scan(1, 4, 101, 4, target=None),
)
def test_selective_scan(race, case):
    start = [
        tensor[:2, :, :_CHECKED_STEPS] if tensor.ndim == 3 else tensor for tensor in case.inputs()
    ]
    check(pipeops.selective_scan, *start, tolerance=case.tolerance)
    # Backward must not keep the state of every step, which alone would take this much.
    every_state_mb = 4 * case.batch * case.dim * case.length * case.states / 2**20
    race(
        str(case),
        partial(ours, case),
        _rivals(case),
        popular="mambapy" if case.headline else None,
        **case.terms(
            ratio_against={"JAX": case.over_jax} if case.over_jax else {},
            most_mb=every_state_mb / 2 if case.backward else None,
        ),
    )
