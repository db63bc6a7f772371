"""What the cases share: how a piece of work is varied, named and given its targets."""

from dataclasses import dataclass, replace

import pytest
import torch

import pipeops
from harness.result import Targets

_TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-8, torch.bfloat16: 1e-2}


def target_for(*, avx2, avx512):
    """Returns the target for the kernels in use. Other sets need only match the strongest rival."""
    return {"avx2": avx2, "avx512": avx512}.get(pipeops.instruction_set(), 1)


def target_of(ratio):
    """Returns a target that is the same for AVX2 and AVX-512."""
    return target_for(avx2=ratio, avx512=ratio)


@dataclass(frozen=True, kw_only=True)
class Case:
    """One row of the benchmark.

    Attributes:
        channels_last: Whether the channels lie last in memory, whatever their axis.
        threads: By default, as many as torch uses.
        first_call: Whether to time setting up and calling once, in a new process.
        target: The least ratio against the strongest rival, or None for no target.
        headline: The name under which the README shows the row.
    """

    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    backward: bool = False
    threads: int | None = None
    first_call: bool = False
    target: float | None = 1
    headline: str | None = None

    def shape(self):
        """Returns the start of the row's name: the function and its sizes."""
        raise NotImplementedError

    def __str__(self):
        notes = {
            str(self.dtype).removeprefix("torch."): self.dtype != torch.float32,
            "channels last": self.channels_last,
            "with backward": self.backward,
            "one thread": self.threads == 1,
            "first call": self.first_call,
        }
        return ", ".join([self.shape(), *(note for note, applies in notes.items() if applies)])

    @property
    def tolerance(self):
        """How far our answer may be from the reference's."""
        return _TOLERANCES[self.dtype]

    def terms(self, **other_targets):
        """Returns this case's keyword arguments for the `race` fixture."""
        return {
            "threads": self.threads,
            "headline": self.headline,
            "targets": Targets(ratio=self.target, **other_targets),
        }

    def but(self, **changes):
        """Returns a changed copy, which has the same target unless told, and is no headline."""
        return replace(self, **{"headline": None} | changes)

    def noise(self, batch, channels, length):
        """Returns `(batch, channels, length)` normal values in this case's type and memory order.

        They are drawn in place, since freeing a large temporary would change the allocator's state.
        """
        if self.channels_last:
            return torch.randn(batch, length, channels, dtype=self.dtype).mT
        return torch.randn(batch, channels, length, dtype=self.dtype)


def each_of(*cases):
    """Runs a test once for each case, under the case's name."""
    return pytest.mark.parametrize("case", cases, ids=str)
