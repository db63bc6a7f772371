from functools import partial

import pytest
import torch

import pipeops
from answers import check
from deform_rivals import SAMPLERS


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize(
    ("batch", "length", "order"), [(8, 6000, "first"), (8, 6000, "last"), (5, 7001, "first")]
)
def test_deform_sample1d(race, batch, length, order, backward):
    x = torch.randn(batch, length, 64).mT
    offsets, weights = (torch.randn(batch, length, 4, 3).permute(0, 2, 3, 1) for _ in range(2))
    inputs = [x, 2 * offsets, weights]
    if order == "first":
        inputs = [each.contiguous() for each in inputs]
    inputs = [each.requires_grad_(backward) for each in inputs]
    grad = torch.randn_like(inputs[0])

    def step(sample, *inputs):
        y = sample(*inputs)
        return (y, *torch.autograd.grad(y, inputs, grad.to(y.dtype))) if backward else y

    ours = partial(step, partial(pipeops.deform_sample1d, padding=1))
    check(ours, *inputs)
    race(
        f"deform_sample1d, {batch} x 64 x {length:,}, channels {order}, "
        + ("forward and backward" if backward else "forward"),
        partial(ours, *inputs),
        {name: lambda make=make: partial(step, make(), *inputs) for name, make in SAMPLERS.items()},
        target=10 if backward else 1.5,
    )
