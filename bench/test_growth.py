"""At ten times the usual size, time and memory should grow about tenfold."""

from functools import partial

import numpy as np
import pytest
import torch

import pipeops
import timing
from answers import stepper
from support.resources import peak_growth_mb
from test_cwt import CWT, SCALOGRAM
from test_deform import FORWARD as SAMPLING
from test_scan import FORWARD as SCAN
from test_vmd import ONE

# A job that outgrows a cache, or the allocator's own pool, pays more for each byte.
_MOST_FOR_TIME, _MOST_FOR_MEMORY = 25, 12


def _wavelets(case):
    return stepper(case.transform(case.frequencies()), case.signals())


_CALLS = {
    CWT: _wavelets,
    SCALOGRAM: _wavelets,
    SAMPLING: lambda case: stepper(partial(pipeops.deform_sample1d, padding=1), *case.inputs()),
    SCAN: lambda case: stepper(pipeops.selective_scan, *case.inputs()),
    ONE: lambda case: stepper(case.decompose, case.signals()),
}


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize("usual", _CALLS, ids=str)
def test_ten_times_the_length(results, usual, backward):
    cases = [usual.but(backward=backward, length=usual.length * each) for each in (1, 10)]
    small, large = (timing.measure(_CALLS[usual](case), 0.2, True) for case in cases)
    results["growth"].append({"work": str(cases[0]), "usual": small, "tenfold": large})
    assert large.seconds <= _MOST_FOR_TIME * small.seconds
    if small.peak_mb is not None:
        assert large.peak_mb <= _MOST_FOR_MEMORY * max(small.peak_mb, 2)


def test_plans_for_ever_new_lengths_are_not_all_kept(results):
    x, cycles = torch.randn(400_000), np.geomspace(1e-5, 0.4, 16)

    def transform_many():
        for length in range(300_001, 300_121, 2):
            pipeops.cwt(x[:length], cycles)
            pipeops.vmd(x[:length], 1, max_iter=1)

    assert peak_growth_mb(transform_many) < 500  # unbounded, the plans would take a gigabyte
