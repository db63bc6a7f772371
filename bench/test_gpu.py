import pytest
import torch

import gpu_timing
from gpu_rows import WORKLOADS


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("workload", range(len(WORKLOADS)))
def test_gpu_rows(results, workload):
    found = list(gpu_timing.measured([workload], gpu_timing.rates()))
    results["gpu"] += found
    assert {row["row"]: faults for row in found if (faults := row["failed"] or row["missed"])} == {}
