from functools import partial

import pytest
import torch

import pipeops
import vmd_rivals
from answers import check


def _signals(count, length):
    tones = (torch.rand(count, 8, 1) * torch.pi * torch.arange(length)).sin().sum(1)
    return (tones + torch.randn(count, length)).double()


@pytest.mark.parametrize(("count", "length"), [(1, 4410), (1, 5002), (64, 4410)])
def test_vmd(race, count, length):
    x = _signals(count, length)
    decompose = partial(pipeops.vmd, n_modes=12, tol=0, max_iter=200)
    check(lambda x: decompose(x[:2]).modes, x, tolerance=1e-8)
    timed = x[: torch.get_num_threads()].numpy()
    race(
        f"vmd, {count} x {length:,} samples, 12 modes, 200 sweeps, float64",
        partial(decompose, x),
        {
            name: partial(vmd_rivals.set_up, package, timed, 12)
            for name, package in vmd_rivals.PACKAGES.items()
        },
        target=50,
        rival_work=vmd_rivals.SWEEPS * len(timed) / (200 * count),
    )
