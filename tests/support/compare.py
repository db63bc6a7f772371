"""Runs an operator with its gradients, and compares results."""

import torch

import pipeops


def as_tuple(result):
    return (result,) if torch.is_tensor(result) else tuple(result)


def with_gradients(call, inputs):
    """The outputs, then the inputs' gradients for fixed random output gradients."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    outputs = as_tuple(call(*leaves))
    generator = torch.Generator().manual_seed(1)
    differentiable = [each for each in outputs if each.requires_grad]
    grads = []
    for each in differentiable:
        # Drawn in bfloat16, so that every type gets the same numbers.
        parts = torch.randn((2, *each.shape), generator=generator).bfloat16().double()
        grads.append((torch.complex(*parts) if each.is_complex() else parts[0]).to(each))
    return [each.detach() for each in outputs] + list(
        torch.autograd.grad(differentiable, leaves, grads)
    )


def expected(call, inputs):
    with pipeops.use_backend("reference"):
        return with_gradients(call, [each.double() for each in inputs])


def assert_near(actual, wanted, tolerance, floor=0.0):
    """By relative L2 error, against at least `floor`."""
    for index, (got, right) in enumerate(zip(as_tuple(actual), as_tuple(wanted), strict=True)):
        assert got.shape == right.shape, f"result {index}"
        wide = torch.complex128 if right.is_complex() else torch.float64
        error, size = (got.to(wide) - right.to(wide)).norm(), right.to(wide).norm()
        assert error <= tolerance * max(size, floor), f"result {index}: {error:.3g} of {size:.3g}"


def assert_matches_reference(call, inputs, tolerance, floor=0.0):
    assert_near(with_gradients(call, inputs), expected(call, inputs), tolerance, floor)
