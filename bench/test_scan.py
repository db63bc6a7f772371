from functools import partial

import pytest
import torch

import pipeops
from answers import check, step


def _mambapy(method, inputs):
    """Its scans take time before channels and leave out softplus and the gate, so ours does too."""
    from mambapy.mamba import MambaBlock, MambaConfig

    scan = getattr(
        MambaBlock(MambaConfig(inputs[0].shape[1] // 2, 1, d_state=inputs[2].shape[1])), method
    )
    own_order = [
        (each.mT.contiguous() if each.ndim == 3 else each)
        .detach()
        .requires_grad_(each.requires_grad)
        for each in inputs
    ]
    return partial(step, scan, torch.randn_like(own_order[0]), *own_order)


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize(
    ("batch", "length", "order"), [(4, 5000, "first"), (4, 5000, "last"), (3, 6001, "first")]
)
def test_selective_scan(race, batch, length, order, backward):
    def draw(channels):
        tensor = torch.randn(batch, length, channels).mT
        return tensor if order == "last" else tensor.contiguous()

    A = -torch.arange(1.0, 17).repeat(128, 1)
    inputs = [draw(128), (draw(128) - 4).exp(), A, draw(16), draw(16), torch.ones(128)]
    inputs = [each.requires_grad_(backward) for each in inputs]
    ours = partial(step, pipeops.selective_scan, draw(128))
    check(ours, *inputs)
    rivals = {"mambapy, parallel": partial(_mambapy, "selective_scan", inputs)}
    if not backward:  # the sequential scan's backward is quadratic in the length, and takes minutes
        rivals["mambapy, sequential"] = partial(_mambapy, "selective_scan_seq", inputs)
    race(
        f"selective_scan, {batch} x 128 x {length:,}, N 16, channels {order}, "
        + ("forward and backward" if backward else "forward"),
        partial(ours, *inputs),
        rivals,
        target=80 if backward else 60,
        memory_share=0.1 if backward else None,
    )
