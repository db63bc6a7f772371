import pytest
import torch

import gpu_timing
from gpu_rows import ROW_INDICES, rows


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(("workload", "index"), ROW_INDICES)
def test_gpu_row(report, workload, index):
    row = rows(workload, dry_run=False)[index]
    report(*gpu_timing.measure(row, gpu_timing.measure_rates()))
