"""At ten times the usual length, time and memory should grow about tenfold."""

from functools import partial

import numpy as np
import pytest
import torch

import pipeops
import test_cwt
import test_deform
import test_scan
import test_vmd
from harness.race import time_alone
from harness.result import Result, Targets
from support.resources import peak_growth_mb

# The usual job runs in the caches and on pages that the allocator has kept. The longer one does
# neither, so it may take three times as long for each sample. Quadratic work would take ten.
_MOST_FOR_TIME, _MOST_FOR_MEMORY = 30, 12
_LEAST_MB = 2  # Less memory than this is not measured reliably.

_SET_UPS = {
    test_cwt.CWT: test_cwt.ours,
    test_cwt.SCALOGRAM: test_cwt.ours,
    test_deform.SAMPLING: test_deform.ours,
    test_scan.SCAN: test_scan.ours,
    test_vmd.MODES.but(batch=1): test_vmd.ours,
}


@pytest.mark.parametrize("forward", _SET_UPS, ids=str)
def test_ten_times_the_length(report, forward):
    set_up, case = _SET_UPS[forward], forward.but(backward=True)
    threads = torch.get_num_threads()
    usual = time_alone(partial(set_up, case), threads)
    longer = time_alone(partial(set_up, case.but(length=10 * case.length)), threads)
    result = Result(
        section="growth",
        work=str(case),
        ours=usual.timing(),
        variants={"ten times the length": longer.timing()},
        targets=Targets(most_for_variants=_MOST_FOR_TIME),
    )
    report(result, usual.rounds)
    if usual.peak_mb is not None:
        assert longer.peak_mb <= _MOST_FOR_MEMORY * max(usual.peak_mb, _LEAST_MB)


def test_plans_for_ever_new_lengths_are_not_all_kept():
    x, cycles = torch.randn(400_000), np.geomspace(1e-5, 0.4, 16)

    def transform_many():
        for length in range(300_001, 300_121, 2):
            pipeops.cwt(x[:length], cycles)
            pipeops.vmd(x[:length], 1, max_iter=1)

    # This allows for two caches of 128 MB, and for working memory.
    assert peak_growth_mb(transform_many) < 500
