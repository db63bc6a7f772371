"""A GRU whose steps are one kernel on the CPU."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from pipeops.ops.fused.gru import gru_layer
from pipeops.ops.fused.shortcut import takes_kernel

# The kernel first packs the weights, which takes about as long as this many steps.
_FEWEST_STEPS = 3


class GRU(nn.GRU):
    """``torch.nn.GRU``, with the same arguments, weights and results.

    Packed sequences, half types and GPUs are left to torch.
    """

    def __prepare_scriptable__(self) -> nn.GRU:
        """What ``torch.jit.script`` compiles: torch's own layer, sharing these weights."""
        stock: Any = copy.copy(self)
        stock.__class__ = nn.GRU
        return stock

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        layers: list[list[Any]] = self.all_weights
        if not (
            isinstance(input, Tensor)
            and input.ndim == 3
            and takes_kernel(input, hx, *(each for layer in layers for each in layer))
            and input.shape[self.batch_first] >= _FEWEST_STEPS
        ):
            return super().forward(input, hx)
        if hx is None:
            hx = input.new_zeros(self.get_expected_hidden_size(input, None))
        self.check_forward_args(input, hx, None)
        x = input.transpose(0, 1) if self.batch_first else input
        finals: list[Tensor] = []
        for depth in range(self.num_layers):
            x = nn.functional.dropout(x, self.dropout, self.training) if depth else x
            outputs = []
            for backwards in (False, True)[: 1 + self.bidirectional]:
                weights = [*layers[len(finals)], None, None][:4]
                states = gru_layer(x.flip(0) if backwards else x, hx[len(finals)], *weights)
                finals.append(states[-1])
                outputs.append(states.flip(0) if backwards else states)
            x = torch.cat(outputs, 2) if self.bidirectional else outputs[0]
        return x.transpose(0, 1) if self.batch_first else x, torch.stack(finals)
