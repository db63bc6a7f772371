"""``torch.nn.functional.linear``, whose gradients are matrix products too."""

from typing import Any

import torch
from torch import Tensor

from pipeops.ops import _extension
from pipeops.ops._extension import with_huge_pages
from pipeops.ops._library import needs_gradient
from pipeops.ops.dense.suitability import is_eager, suit_kernels

# Under these sizes, calling our kernel takes longer than it saves.
_FEWEST_MULTIPLICATIONS, _FEWEST_ROWS = 1 << 20, 4
# A result of at most this many values is too small for threads to share by rows or columns.
_SMALL_RESULT = 1 << 15
_LEAST_DEPTH_OF_A_PART, _MOST_PARTS = 512, 32


def multiply_into(out: Tensor, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Writes ``left @ right + bias`` into a matrix whose rows are dense, and returns that."""
    rows, columns = out.shape
    # A weight's gradient is a small result of long sums. Their division depends on the sizes
    # alone, so that the rounding is the same with any number of threads.
    parts = min(len(right) // _LEAST_DEPTH_OF_A_PART, _MOST_PARTS)
    if parts > 1 and rows * columns <= _SMALL_RESULT:
        partial_sums = out.new_empty(parts, rows, columns)
        _extension.run("matrix_product", torch.float32, left, right, bias, partial_sums)
        return torch.sum(partial_sums, 0, out=out)
    _extension.run("matrix_product", torch.float32, left, right, bias, out.unsqueeze(0))
    return out


def column_sums(matrix: Tensor) -> Tensor:
    """Returns ``matrix.sum(0)``, which torch is slow to share among threads for a tall matrix."""
    if matrix.shape[0] < 4 * _LEAST_DEPTH_OF_A_PART:
        return matrix.sum(0)
    # One row of ones would do, but ``linear`` leaves so few rows to torch.
    return linear(matrix.new_ones(()).expand(_FEWEST_ROWS, len(matrix)), matrix.T)[0]


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    outputs, inputs = weight.shape
    out = with_huge_pages(x.new_empty(*x.shape[:-1], outputs))
    bias = None if bias is None else bias.contiguous()
    multiply_into(out.view(-1, outputs), x.reshape(-1, inputs), weight.T, bias)
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # A factor is needed only for the other's gradient, so a frozen layer keeps no input.
        ctx.save_for_backward(
            x if weight.requires_grad else None, weight if x.requires_grad else None
        )
        return _forward(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        rows = grad.reshape(-1, grad.shape[-1])
        return (
            None if weight is None else linear(rows, weight.T).view(*grad.shape[:-1], -1),
            None if x is None else linear(rows.T, x.reshape(-1, x.shape[-1]).T),
            column_sums(rows) if ctx.needs_input_grad[2] else None,
        )


def _repays_kernel(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Shapes that do not fit are left to torch too, for its error message."""
    if weight.ndim != 2 or x.ndim < 2:
        return False
    (outputs, inputs), values = weight.shape, x.numel()
    return (
        values * outputs >= _FEWEST_MULTIPLICATIONS
        and values >= _FEWEST_ROWS * inputs
        and suit_kernels(x, weight, bias)
        and x.shape[-1] == inputs
        and (bias is None or bias.shape == (outputs,))
    )


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns ``input @ weight.T + bias``, for tensors with any strides."""
    if not (is_eager() and _repays_kernel(input, weight, bias)):
        return torch.nn.functional.linear(input, weight, bias)
    if needs_gradient(input, weight, bias):
        return _Linear.apply(input, weight, bias)
    return _forward(input, weight, bias)
