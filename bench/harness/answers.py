"""Checks our answer against the float64 reference, and a rival's answer against ours."""

import math

import numpy as np
import torch

import pipeops
from support.compare import assert_matches_reference, assert_near

_SAMPLED_VALUES = 2000


def check(call, *inputs, tolerance):
    """Asserts that `call` agrees with the reference, in its gradients too if an input has one."""
    if any(tensor.requires_grad for tensor in inputs):
        assert_matches_reference(call, inputs, tolerance)
        return
    ours = call(*inputs)
    with pipeops.use_backend("reference"):
        wanted = call(*(tensor.double() for tensor in inputs))
    assert_near(ours, wanted, tolerance)


def sample_of(answer):
    """Returns the shape and some values of each array in an answer, to send between processes.

    An answer is a tensor, a NumPy array, a tuple of those, or None if it cannot be compared.
    """
    if answer is None:
        return []
    samples = []
    for array in answer if isinstance(answer, tuple) else (answer,):
        shape = tuple(array.shape)
        positions = np.random.default_rng(0).integers(math.prod(shape), size=_SAMPLED_VALUES)
        values = array[np.unravel_index(positions, shape)]
        if torch.is_tensor(values):
            values = values.detach().to(torch.complex128).numpy()
        samples.append((shape, values.astype(np.complex128)))
    return samples


def difference(theirs, ours):
    """Returns the largest relative L2 error between two samples, or infinity if shapes differ."""
    if not ours or [shape for shape, _ in theirs] != [shape for shape, _ in ours]:
        return math.inf
    errors = [
        np.linalg.norm(their_values - our_values) / np.linalg.norm(our_values)
        for (_, their_values), (_, our_values) in zip(theirs, ours, strict=True)
    ]
    return float(np.max(errors))
