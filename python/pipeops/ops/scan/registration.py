"""``torch.ops.pipeops.selective_scan``, with its backward op."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeops.ops import _checks
from pipeops.ops._extension import lanes, run, with_huge_pages
from pipeops.ops._layout import empty_in_order_of
from pipeops.ops._library import compute_dtype, define
from pipeops.ops.scan.checks import Inputs

_LEAST_SEGMENT = 512


class _Division(NamedTuple):
    """The last members of ``Scan`` in csrc/scan/scan.h."""

    shared: int
    part_channels: int
    segments: int


def _divide(inputs: Inputs, spare_segments: int) -> _Division:
    """Shares the work by rows, then by channels and, if threads would still idle, by time."""
    batch, dim, length = inputs.u.shape
    groups = (each.shape[1] if each.ndim == 4 else 1 for each in (inputs.B, inputs.C))
    shared = max(math.gcd(*(dim // count for count in groups)), 1)
    threads, width = torch.get_num_threads(), lanes(inputs.u.dtype)
    runs, strips = max(batch * dim // shared, 1), -(-shared // width)
    parts = 1
    while parts < strips and runs * parts % threads and runs * parts < 4 * threads:
        parts += 1
    ways = min(threads // (runs * parts), length // _LEAST_SEGMENT)
    return _Division(shared, -(-strips // parts) * width, ways + spare_segments if ways > 1 else 1)


def _checked(inputs: Inputs) -> Inputs:
    inputs.check_types()
    inputs.check_shapes()
    inputs.check_lengths()
    return inputs.cast(compute_dtype(inputs.u.dtype))


def _scan(inputs: Inputs, softplus: bool, division: _Division) -> tuple[Any, ...]:
    """The members of ``Scan``."""
    u, delta, A, B, C, D, z, *rest = inputs
    four_axes = (
        each if each.ndim == 4 else each[:, None] if each.ndim == 3 else each[None, ..., None]
        for each in (B, C)
    )
    return u, delta, z, A, *four_axes, D, *rest, softplus, B.ndim > 2, C.ndim > 2, *division


def _empty_results(u: Tensor, delta: Tensor, A: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    state = u.new_empty((*u.shape[:2], A.shape[-1]), dtype=compute_dtype(u.dtype))
    return empty_in_order_of(u, u.dtype), state


def _forward(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None,
    z: Tensor | None,
    delta_bias: Tensor | None,
    initial_state: Tensor | None,
    lengths: Tensor | None,
    delta_softplus: bool,
) -> tuple[Tensor, Tensor]:
    inputs = _checked(Inputs(u, delta, A, B, C, D, z, delta_bias, initial_state, lengths))
    y = with_huge_pages(empty_in_order_of(u, inputs.u.dtype))
    last_state = y.new_empty((*u.shape[:2], A.shape[1]))
    # While the middle segments are measured, one more thread can scan the first for real.
    scan = _scan(inputs, delta_softplus, _divide(inputs, spare_segments=1))
    run("selective_scan", y.dtype, scan, y, last_state)
    return y.to(u.dtype), last_state


def _empty_gradients(grad_y: Tensor, grad_state: Tensor, *arguments: Any) -> list[Tensor]:
    floats = zip(Inputs._fields[:-1], arguments, strict=False)
    return [
        empty_in_order_of(each, each.dtype)
        if name in ("u", "delta", "z")
        else each.new_empty(each.shape)
        for name, each in floats
        if each is not None
    ]


def _backward(
    grad_y: Tensor,
    grad_state: Tensor,
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None,
    z: Tensor | None,
    delta_bias: Tensor | None,
    initial_state: Tensor | None,
    lengths: Tensor | None,
    delta_softplus: bool,
) -> list[Tensor]:
    """The gradients of the floating inputs that were given, in their order."""
    given = Inputs(u, delta, A, B, C, D, z, delta_bias, initial_state, lengths)
    inputs = _checked(given)
    (batch, dim, length), states, dtype = u.shape, A.shape[1], inputs.u.dtype
    _checks.gradient(grad_y, u.shape, u.dtype)
    _checks.gradient(grad_state, (batch, dim, states), dtype)
    division = _divide(inputs, spare_segments=0)
    parts = dim // division.shared * -(-division.shared // division.part_channels)
    grad_u, grad_delta, grad_z = (
        None if each is None else with_huge_pages(empty_in_order_of(each, dtype))
        for each in (u, delta, z)
    )
    grad_initial = grad_state.new_empty(grad_state.shape)
    varying = grad_state.new_zeros(
        batch, parts, states, 2, length if max(B.ndim, C.ndim) > 2 else 0
    )
    per_state = grad_state.new_empty(batch, division.segments, 3, dim, states)
    per_channel = grad_state.new_empty(batch, division.segments, 2, dim)
    grads = (
        grad_y.to(dtype),
        grad_state,
        grad_u,
        grad_delta,
        grad_z,
        grad_initial,
        varying,
        per_state,
        per_channel,
    )
    run("selective_scan_backward", dtype, _scan(inputs, delta_softplus, division), grads)

    def summed(which: int, coefficients: Tensor) -> Tensor:
        if coefficients.ndim == 2:
            return per_state[:, :, 1 + which].sum((0, 1))
        groups = coefficients.shape[1] if coefficients.ndim == 4 else 1
        pieces = varying[:, :, :, which].unflatten(1, (groups, parts // groups))
        return pieces.sum(2).view(coefficients.shape)

    grad_D, grad_bias = (per_channel[:, :, which].sum((0, 1)) for which in range(2))
    grad_A = per_state[:, :, 0].sum((0, 1))
    found = (
        grad_u,
        grad_delta,
        grad_A,
        summed(0, B),
        summed(1, C),
        grad_D,
        grad_z,
        grad_bias,
        grad_initial,
    )
    pairs = zip(found, given[:-1], strict=True)
    return [grad.to(each.dtype) for grad, each in pairs if grad is not None and each is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:-1])
    ctx.softplus = inputs[-1]


def _gradients(ctx: Any, grad_y: Tensor, grad_state: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    found = iter(_backward_op(grad_y, grad_state, *saved, ctx.softplus))
    return *(None if each is None else next(found) for each in saved[:-1]), None, None


selective_scan = define("selective_scan", _forward, _empty_results, _gradients, _save)
_backward_op = define("_selective_scan_backward", _backward, _empty_gradients)
