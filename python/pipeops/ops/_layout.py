"""The two memory orders of a ``(batch, channels, time)`` tensor."""

import torch
from torch import Tensor


def is_channels_last(x: Tensor) -> bool:
    return x.shape[1] > 1 and x.stride(1) == 1 and x.stride(2) != 1


def empty_in_order_of(x: Tensor, dtype: torch.dtype, length: int | None = None) -> Tensor:
    """A dense tensor like ``x``, perhaps of another length."""
    shape = x.shape if length is None else (*x.shape[:2], length)
    order = (0, 2, 1) if is_channels_last(x) else (0, 1, 2)
    return torch.empty_permuted(shape, order, dtype=dtype, device=x.device)


def in_order_of(x: Tensor, y: Tensor) -> Tensor:
    """``y``, dense and in the memory order of ``x``."""
    return y.mT.contiguous().mT if is_channels_last(x) else y.contiguous()
