from dataclasses import dataclass
from functools import partial

import torch

import floor
import pipeops
import vmd_rivals
from answers import check, stepper
from cases import Case, each_of


@dataclass(frozen=True)
class Modes(Case):
    batch: int
    length: int
    count: int
    sweeps: int

    def shape(self):
        return f"vmd, {self.batch:,} x {self.length:,}, K {self.count}, {self.sweeps} sweeps"

    def signals(self):
        rates = torch.rand(self.batch, 3, 1) * torch.pi
        tones = (rates * torch.arange(self.length)).sin().sum(1)
        return self.laid_out(tones + torch.randn(self.batch, self.length))

    def decompose(self, x):
        return pipeops.vmd(x, self.count, tol=0, max_iter=self.sweeps).modes

    def cost(self):
        size = self.batch * self.length
        flops = floor.sweep_flops(size, self.count, self.sweeps)
        return floor.Cost(8 * size, 8 * size * self.count, flops, self.dtype)


def ours(case):
    return stepper(case.decompose, case.signals())


def _one_by_one(decompose, case, sweeps):
    """It gets a signal for each core, and its time is scaled to the whole batch and our sweeps."""
    timed = min(case.batch, case.threads or torch.get_num_threads())
    signals = case.but(batch=timed, dtype=torch.float64).signals().contiguous().numpy()
    share = timed * sweeps / (case.batch * case.sweeps)
    return partial(vmd_rivals.on_each_core, decompose, signals, case.count, sweeps), share


def _batched(case):
    sweeps = partial(vmd_rivals.torch_sweeps, n_modes=case.count, sweeps=case.sweeps)
    return stepper(sweeps, case.signals().to(torch.promote_types(case.dtype, torch.float32)))


def _rivals(case):
    rivals = {}
    if not case.backward and case.length < 2_000_000:  # past that it runs out of memory
        rivals["fast-vmdpy"] = _one_by_one(vmd_rivals.fast_vmdpy, case, case.sweeps)
    if case == ONE or (case.length < 1000 and not case.backward):
        for name in ("vmdrs-py", "vmdpy")[: 1 + (case == ONE)]:
            decompose = partial(vmd_rivals.fixed, name.replace("-", "_"))
            rivals[name] = _one_by_one(decompose, case, vmd_rivals.FIXED_SWEEPS)
    if case.target == 1:
        rivals["torch sweeps"] = partial(_batched, case)
    return rivals


ONE = Modes(1, 4410, 12, 200, dtype=torch.float64, target=50, headline="vmd")


@each_of(
    ONE,
    ONE.but(length=5002, target=50),
    ONE.but(batch=64, target=50),
    Modes(1, 100, 2, 50),
    Modes(4096, 101, 3, 30),
    Modes(1, 10_000_019, 3, 10),
    Modes(2, 100_003, 1, 20, order="last"),
    Modes(1, 2003, 64, 50, threads=1),
    Modes(8, 3001, 5, 100, dtype=torch.bfloat16),
    Modes(1, 211, 3, 50, backward=True),
    Modes(16, 4001, 6, 100, backward=True),
    Modes(1, 2000, 4, 100, cold=True),
)
def test_vmd(race, case):
    tolerance = case.tolerance if case.dtype == torch.float64 else 1e-2
    check(case.decompose, case.signals()[:2, :20_000], tolerance=tolerance)
    race(
        str(case),
        partial(ours, case),
        _rivals(case),
        cold=["pipeops.ops", "fast_vmdpy"] if case.cold else None,
        cost=case.cost() if case.target > 1 else None,
        **case.terms,
    )
