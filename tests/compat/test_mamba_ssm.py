import pytest
import torch
from mambapy.mamba import MambaBlock, MambaConfig

from pipeops.compat.mamba_ssm import selective_scan_fn
from support.compare import assert_near


def test_takes_the_original_positions_and_mixed_types():
    u, delta, z = torch.randn(3, 2, 8, 30).half()
    B, C = torch.randn(2, 2, 16, 30).half()
    A, D, bias = -torch.rand(8, 16), torch.randn(8), torch.randn(8)
    y, state = selective_scan_fn(u, delta, A, B, C, D, z, bias, True, True)
    assert (y.dtype, state.dtype, state.shape) == (torch.float16, torch.float32, (2, 8, 16))
    dt = torch.nn.functional.softplus(delta.mT.float() + bias)
    theirs = MambaBlock(MambaConfig(4, 1)).selective_scan_seq(
        u.mT.float(), dt, A, B.mT.float(), C.mT.float(), D
    )
    assert_near(y, theirs.mT * torch.nn.functional.silu(z.float()), 1e-3)


def test_complex_decay_is_refused_by_name():
    ones = torch.ones(1, 1, 1)
    with pytest.raises(NotImplementedError, match="complex A"):
        selective_scan_fn(ones, ones, torch.ones(1, 1, dtype=torch.complex64), ones, ones)
