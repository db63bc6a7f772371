"""Multiplies images by a gate for each row and a gate for each column, in one pass."""

from typing import Any

import torch
from torch import Tensor

from pipeops.ops import _extension
from pipeops.ops._extension import with_huge_pages
from pipeops.ops.dense.suitability import suit_kernels, suits_gradient_kernel

# mypy does not see that torch.jit exports this, and TorchScript cannot read an ignoring comment.
_is_scripting = torch.jit.is_scripting  # type: ignore[attr-defined]


class _Gating(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pixels: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        ctx.save_for_backward(pixels, rows, columns)
        out = with_huge_pages(pixels.new_empty(pixels.shape))
        _extension.run("apply_gates", torch.float32, (pixels, rows, columns), out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        pixels, rows, columns = inputs = ctx.saved_tensors
        if not suits_gradient_kernel(grad):
            product = grad * pixels
            by_row, by_column = product * columns[:, None], product * rows[:, :, None]
            return gated(grad, rows, columns), by_row.sum(2), by_column.sum(1)
        grads = tuple(with_huge_pages(tensor.new_empty(tensor.shape)) for tensor in inputs)
        _extension.run("apply_gates_backward", torch.float32, inputs, grad.contiguous(), *grads)
        return grads


def _suit_kernel(pixels: Tensor, rows: Tensor, columns: Tensor) -> bool:
    if not suit_kernels(pixels, rows, columns):
        return False
    batch, height, width, channels = pixels.shape
    shapes = (batch, height, channels), (batch, width, channels)
    return pixels.is_contiguous() and (rows.shape, columns.shape) == shapes


def gated(pixels: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Maps ``(B, H, W, C)``, ``(B, H, C)`` and ``(B, W, C)`` to their product, ``(B, H, W, C)``."""
    # TorchScript leaves out a branch only if this is its whole condition.
    if not _is_scripting():  # noqa: SIM102
        if _suit_kernel(pixels, rows, columns):
            return _Gating.apply(pixels, rows.contiguous(), columns.contiguous())
    return pixels * rows[:, :, None] * columns[:, None]
