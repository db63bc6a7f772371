"""Checks our answer against the float64 reference before it is timed."""

from concurrent.futures import ThreadPoolExecutor

import torch

import pipeops
from support.compare import assert_near


def check(call, *inputs, tolerance=1e-5):
    """`call` returns a tensor or several."""

    def compare():
        ours = call(*inputs)
        with pipeops.use_backend("reference"):
            wanted = call(*(x.detach().double().requires_grad_(x.requires_grad) for x in inputs))
        assert_near(ours, wanted, tolerance)

    # Another thread has its own heap. On ours, the reference would leave pages ready for us.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(compare).result()


def step(call, grad, *inputs):
    """A call's result, and its inputs' gradients if they need them."""
    y = call(*inputs)
    return (y, *torch.autograd.grad(y, inputs, grad.to(y.dtype))) if y.requires_grad else y
