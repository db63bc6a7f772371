from dataclasses import dataclass
from functools import partial

import torch

import floor
import pipeops
from answers import check, stepper
from cases import Case, each_of


@dataclass(frozen=True)
class Scan(Case):
    batch: int
    dim: int
    length: int
    states: int = 16

    def shape(self):
        return f"selective_scan, {self.batch:,} x {self.dim:,} x {self.length:,}, N {self.states}"

    def inputs(self):
        u, delta, B, C = (
            torch.randn(self.batch, channels, self.length)
            for channels in (self.dim, self.dim, self.states, self.states)
        )
        A = -torch.arange(1.0, self.states + 1).repeat(self.dim, 1)
        u, delta, B, C = map(self.laid_out, (u, (delta - 4).exp(), B, C))
        A, D = (each.to(u).requires_grad_(self.backward) for each in (A, torch.ones(self.dim)))
        return u, delta, A, B, C, D

    def cost(self):
        outputs = self.batch * self.dim * self.length
        inputs = 4 * (2 * outputs + 2 * self.batch * self.states * self.length)
        # A state's step is 3 multiply-adds and a 7-term exponential; its adjoint is 8 more.
        flops = 20 * outputs * self.states
        if self.backward:
            return floor.Cost(2 * inputs + 4 * outputs, inputs + 4 * outputs, 2.8 * flops)
        return floor.Cost(inputs, 4 * outputs, flops)


def ours(case):
    return stepper(pipeops.selective_scan, *case.inputs())


def _mambapy(method, case):
    """Its scans take time before channels and leave out softplus and the gate, so ours does too."""
    from mambapy.mamba import MambaBlock, MambaConfig

    block = MambaBlock(MambaConfig(case.dim, 1, d_state=case.states, expand_factor=1))
    inputs = [each.mT if each.ndim == 3 else each for each in case.but(order="last").inputs()]
    return stepper(getattr(block, method), *inputs)


def _rivals(case):
    rivals = {"mambapy, parallel": partial(_mambapy, "selective_scan", case)}
    # The sequential scan is a loop in Python, its backward is quadratic in the length, and it
    # has no bfloat16.
    if not case.backward and case.length < 10_000 and case.dtype != torch.bfloat16:
        rivals["mambapy, sequential"] = partial(_mambapy, "selective_scan_seq", case)
    return rivals


FORWARD = Scan(4, 128, 5000, target=60, headline="selective_scan")


@each_of(
    FORWARD,
    FORWARD.but(backward=True, target=80, headline="selective_scan, with backward"),
    Scan(3, 128, 6001, order="last", target=60),
    Scan(3, 128, 6001, order="last", backward=True, target=80),
    Scan(1, 4, 101, 4),
    Scan(1, 4, 101, 4, backward=True),
    Scan(4096, 4, 100, 4),
    Scan(4096, 1, 100, 1, order="last"),
    Scan(1, 1, 10_000_019, 1),
    Scan(2, 2, 100_003, 2, backward=True),
    Scan(1, 2048, 211, order="last"),
    Scan(1, 16, 1009, 256),
    Scan(2, 48, 2003, dtype=torch.float64, threads=1),
    Scan(2, 48, 2003, dtype=torch.bfloat16, order="last"),
    Scan(1, 32, 503, cold=True),
)
def test_selective_scan(race, case):
    # The reference is a loop in Python, so it gets the start of the first rows.
    start = [each[:2, :, :600] if each.ndim == 3 else each for each in case.inputs()]
    check(pipeops.selective_scan, *start, tolerance=case.tolerance)
    race(
        str(case),
        partial(ours, case),
        _rivals(case),
        cold=["pipeops.ops", "mambapy.mamba"] if case.cold else None,
        cost=case.cost() if case.target > 1 else None,
        memory_share=0.1 if case.backward and case.headline else None,
        **case.terms,
    )
