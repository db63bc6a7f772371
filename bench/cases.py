"""What the operators' cases share: how a call is varied, checked and named."""

from dataclasses import dataclass, replace

import pytest
import torch

_TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-8, torch.bfloat16: 1e-2}


@dataclass(frozen=True, kw_only=True)
class Case:
    dtype: torch.dtype = torch.float32
    order: str = "first"  # where the channels, or the signals, lie in memory
    backward: bool = False
    threads: int | None = None
    cold: bool = False
    target: float = 1
    headline: str | None = None
    cause: str | None = None  # of a known miss

    def shape(self):
        raise NotImplementedError

    def __str__(self):
        notes = {
            str(self.dtype).removeprefix("torch."): self.dtype != torch.float32,
            "channels last": self.order == "last",
            "with backward": self.backward,
            "one thread": self.threads == 1,
            "first call": self.cold,
        }
        return ", ".join([self.shape(), *(note for note, holds in notes.items() if holds)])

    @property
    def tolerance(self):
        return _TOLERANCES[self.dtype]

    @property
    def terms(self):
        """The arguments of `race`."""
        return {name: getattr(self, name) for name in ("threads", "target", "headline", "cause")}

    def but(self, **changes):
        """Another case, which need only not be slower than a rival unless it has a target."""
        return replace(self, **{"target": 1, "headline": None, "cause": None} | changes)

    def laid_out(self, tensor):
        """An input whose last axis is time, in this case's type and memory order."""
        if self.order == "last":
            tensor = tensor.movedim(-1, 1 if tensor.ndim > 2 else 0).contiguous()
            tensor = tensor.movedim(1 if tensor.ndim > 2 else 0, -1)
        return tensor.to(self.dtype).requires_grad_(self.backward)


def each_of(*cases):
    return pytest.mark.parametrize("case", cases, ids=str)
