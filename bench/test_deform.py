from functools import partial

import pytest
import torch

import deform_rivals
import pipeops
from answers import check, step


def _rival(make, grad, inputs):
    return partial(step, make(), grad, *inputs)


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize(
    ("batch", "length", "order"), [(8, 6000, "first"), (8, 6000, "last"), (5, 7001, "first")]
)
def test_deform_sample1d(race, batch, length, order, backward):
    inputs = [each.requires_grad_(backward) for each in deform_rivals.inputs(batch, length, order)]
    grad = torch.randn_like(inputs[0])

    ours = partial(step, partial(pipeops.deform_sample1d, padding=1), grad)
    check(ours, *inputs)
    race(
        f"deform_sample1d, {batch} x 64 x {length:,}, channels {order}, "
        + ("forward and backward" if backward else "forward"),
        partial(ours, *inputs),
        {
            name: partial(_rival, make, grad, inputs)
            for name, make in deform_rivals.SAMPLERS.items()
        },
        target=10 if backward else 1.5,
    )
