"""Checks our answer against the float64 reference before it is timed."""

import torch

import pipeops
from support.compare import assert_matches_reference, assert_near


def check(call, *inputs, tolerance=1e-5):
    """`call` returns a tensor or several. Gradients are checked if the inputs want them."""
    if any(each.requires_grad for each in inputs):
        return assert_matches_reference(call, inputs, tolerance)
    ours = call(*inputs)
    with pipeops.use_backend("reference"):
        wanted = call(*(each.double() for each in inputs))
    return assert_near(ours, wanted, tolerance)


def stepper(call, *inputs):
    """A call of no arguments that gives the result, and the gradients of inputs that want them."""
    leaves = [each for each in inputs if each.requires_grad]
    if not leaves:
        return lambda: call(*inputs)
    grad = torch.randn_like(call(*inputs))

    def step():
        y = call(*inputs)
        return y, torch.autograd.grad(y, leaves, grad)

    return step
