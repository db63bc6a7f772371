"""At ten times the usual size, time and memory should grow about tenfold."""

from functools import partial

import numpy as np
import pytest
import torch

import pipeops
import test_cwt
import test_deform
import test_scan
import test_vmd
import timing
from support.resources import peak_growth_mb

# A job that outgrows a cache pays more for each byte.
_MOST_FOR_TIME, _MOST_FOR_MEMORY = 20, 12


_SET_UPS = {
    test_cwt.CWT: test_cwt.ours,
    test_cwt.SCALOGRAM: test_cwt.ours,
    test_deform.FORWARD: test_deform.ours,
    test_scan.FORWARD: test_scan.ours,
    test_vmd.ONE: test_vmd.ours,
}


def _on_fresh_pages(set_up, case):
    """The larger job's memory is too large for the allocator to keep, so neither's is kept."""
    timing.keep_freed_memory(1 << 20)
    return set_up(case)


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize("usual", _SET_UPS, ids=str)
def test_ten_times_the_length(results, lanes, usual, backward):
    cases = [usual.but(backward=backward, length=usual.length * each) for each in (1, 10)]
    sides = dict(zip(("usual", "tenfold"), cases, strict=True))
    for name, case in sides.items():
        lanes.take_up(name, partial(_on_fresh_pages, _SET_UPS[usual], case))
    small, large = lanes.measure(sides, with_memory=sides).values()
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

    assert peak_growth_mb(transform_many) < 500  # two caches of 128 MB, and working memory
