"""Checks our answer against the float64 reference before it is timed."""

import torch

import pipeops


def check(call, *inputs, tolerance=1e-5):
    """`call` returns a tensor or several."""
    ours = call(*inputs)
    with pipeops.use_backend("reference"):
        expected = call(*(x.detach().double().requires_grad_(x.requires_grad) for x in inputs))
    pairs = [(ours, expected)] if torch.is_tensor(ours) else zip(ours, expected, strict=True)
    for got, right in pairs:
        assert (got - right).norm() <= tolerance * right.norm()
