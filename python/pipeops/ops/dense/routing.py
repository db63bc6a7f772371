"""Sends a module's products and convolutions to our kernels.

A layer's children stay torch's own ``Linear`` and ``Conv2d``, so that every tool still knows them.
Only the functions that they call are replaced, for a while, as ``torch.autocast`` does with types.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pipeops.ops.dense.convolution import conv2d
from pipeops.ops.dense.product import linear
from pipeops.ops.dense.suitability import is_eager, suit_kernels

_FEWEST_VALUES = 1 << 12  # On a smaller input, intercepting the calls takes longer than it saves.
_REPLACEMENTS: dict[Any, Callable[..., Tensor]] = {
    torch.nn.functional.linear: linear,
    torch.conv2d: conv2d,
}


class _Replacing(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.compiler.is_compiling():  # A user may have compiled one child.
            func = _REPLACEMENTS.get(func, func)
        return func(*args, **kwargs) if kwargs else func(*args)


def call_dense(module: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Returns ``module(x)``, with its linear layers and convolutions on our kernels.

    Each of the module's other calls to torch takes a microsecond longer.
    """
    if not (is_eager() and x.numel() >= _FEWEST_VALUES and suit_kernels(x)):
        return module(x)
    with _Replacing():
        return module(x)
