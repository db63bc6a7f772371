"""Spares a network's fixed parts from working through the validation windows in every epoch."""

from torch import Tensor, nn

_MOST_BYTES = 32 << 20  # Outputs beyond this much for one part are computed every time.


class Replay:
    """Takes over a module that gets the same inputs, in the same order, after each ``rewind``."""

    def __init__(self, module: nn.Module):
        self._compute = module.forward
        module.forward = self._forward
        self._outputs: list[Tensor] = []
        self._calls = self._bytes = 0

    def rewind(self) -> None:
        self._calls = 0

    def _forward(self, x: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= len(self._outputs):
            return self._outputs[self._calls - 1].clone()
        output = self._compute(x)
        self._bytes += output.nbytes
        if self._bytes <= _MOST_BYTES:
            self._outputs.append(output.clone())
        return output
