from dataclasses import dataclass
from functools import partial

import torch

import pipeops
from harness.answers import check
from harness.calls import bound
from harness.cases import Case, each_of, target_of
from harness.race import Rival
from rivals import deform


@dataclass(frozen=True)
class Sampling(Case):
    batch: int
    channels: int
    length: int
    groups: int = 4
    taps: int = 3

    def shape(self):
        sizes = f"{self.batch:,} x {self.channels:,} x {self.length:,}"
        return f"deform_sample1d, {sizes}, G {self.groups}, K {self.taps}"

    def inputs(self):
        def for_each_tap():
            values = self.noise(self.batch, self.groups * self.taps, self.length)
            return values.unflatten(1, (self.groups, self.taps))

        x = self.noise(self.batch, self.channels, self.length)
        tensors = x, for_each_tap().mul_(2), for_each_tap()
        return [tensor.requires_grad_(self.backward) for tensor in tensors]

    def sample(self, x, offsets, weights):
        return pipeops.deform_sample1d(x, offsets, weights, padding=self.taps // 2)


def ours(case):
    return bound(case.sample, *case.inputs())


def _widened(sample):
    """Positions need float32, since bfloat16 cannot count past 256."""

    def sample_in_float32(*tensors):
        return sample(*(tensor.float() for tensor in tensors)).bfloat16()

    return sample_in_float32


def _rival(sample, case, *, compiled=False):
    if case.dtype == torch.bfloat16:
        sample = _widened(sample)
    if compiled:
        torch.compiler.reset()
        sample = torch.compile(sample, fullgraph=True, dynamic=False)
    return bound(sample, *case.inputs())


def _rivals(case):
    set_ups = {
        "compiled gather": partial(_rival, deform.gather, case, compiled=True),
        "embedding_bag": partial(_rival, deform.embedding_bag, case),
        "grid_sample": partial(_rival, deform.grid_sample, case),
        "torchvision": partial(_rival, deform.torchvision, case),
    }
    # The rivals round each position to float32, which can move a tap past a sample. The offsets'
    # gradient jumps there.
    tolerance = 0.1 if case.backward else 0.02
    return {name: Rival(set_up, tolerance) for name, set_up in set_ups.items()}


SAMPLING = Sampling(
    8, 64, 6000, channels_last=True, target=target_of(1.5), headline="deform_sample1d"
)


@each_of(
    SAMPLING,
    SAMPLING.but(backward=True, target=target_of(10), headline="deform_sample1d, with backward"),
    SAMPLING.but(batch=5, length=7001, channels_last=False),
    Sampling(3, 48, 5003, channels_last=True, dtype=torch.float64, threads=1),
    Sampling(6, 96, 4001, groups=6, channels_last=True, dtype=torch.bfloat16),
    Sampling(1, 16, 101, groups=1, target=None),
)
def test_deform_sample1d(race, case):
    check(case.sample, *(tensor[:2] for tensor in case.inputs()), tolerance=case.tolerance)
    race(
        str(case),
        partial(ours, case),
        _rivals(case),
        popular="torchvision" if case.headline else None,
        **case.terms(),
    )
