"""A GRU whose steps are one kernel on the CPU."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from pipeops.ops._backend import wants_reference
from pipeops.ops.dense.suitability import is_eager
from pipeops.ops.gru import checks, gru

# The kernel first packs the weights, which takes about as long as this many of torch's steps.
_FEWEST_STEPS = 3


class GRU(nn.GRU):
    """``torch.nn.GRU`` with the same arguments, weights and results, but faster on the CPU.

    Example:
        >>> states, final = pipeops.nn.GRU(16, 64, num_layers=2)(torch.randn(100, 4, 16))
    """

    def __prepare_scriptable__(self) -> nn.GRU:
        """Gives ``torch.jit.script`` torch's own layer to compile, which shares these weights."""
        stock: Any = copy.copy(self)
        stock.__class__ = nn.GRU
        return stock

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        if not self._suits_kernel(input):
            return super().forward(input, hx)
        if hx is None:
            hx = input.new_zeros(self.get_expected_hidden_size(input, None))
        self.check_forward_args(input, hx, None)
        x = input.transpose(0, 1) if self.batch_first else input
        dropout = self.dropout if self.training else 0.0
        y, final = gru(x, hx, self.all_weights, dropout=dropout, bidirectional=self.bidirectional)
        return y.transpose(0, 1) if self.batch_first else y, final

    def _suits_kernel(self, x: Any) -> bool:
        # A traced graph gets torch's layer, so that it stays fast on a GPU and converts to ONNX.
        if not is_eager():
            return False
        if not isinstance(x, Tensor) or x.ndim != 3 or x.numel() == 0:
            return False
        return (
            x.shape[1 if self.batch_first else 0] >= _FEWEST_STEPS
            and x.dtype in checks.DTYPES
            and not torch.is_autocast_enabled("cpu")
            and not wants_reference(x, cpu_only=True)
        )
