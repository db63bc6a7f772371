"""Changes the memory order of a batch of matrices."""

from typing import Any

import torch
from torch import Tensor

from pipeops.ops import _extension
from pipeops.ops._extension import with_huge_pages
from pipeops.ops.dense.suitability import suit_kernels

_FEWEST_VALUES = 1 << 16  # torch copies fewer in less time than calling our kernel takes.


class _Reordering(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = with_huge_pages(x.new_empty(x.shape))
        _extension.run("transposing_copy", torch.float32, x.mT, out.mT)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        # The gradient gets the input's order, which is what the layers before it are fastest on.
        return reordered(grad.transpose(1, 2)).transpose(1, 2)


def reordered(x: Tensor) -> Tensor:
    """Returns ``x.contiguous()`` for three axes, faster if the last two are swapped in memory."""
    if suit_kernels(x) and x.numel() >= _FEWEST_VALUES and x.stride(1) == 1:
        return x if x.is_contiguous() else _Reordering.apply(x)
    return x.contiguous()
