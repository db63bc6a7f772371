"""The calls that the contract test puts every operator through. A new operator adds its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

import pipeops


@dataclass(frozen=True)
class Sample:
    name: str
    call: Callable
    make: Callable  # (batch, length) to the float64 tensors that `call` takes
    length: int = 700
    batched: tuple[int, ...] | None = None  # the inputs whose first axis is the batch; None is all
    widens: bool = False  # half types come back as float32
    traced: bool = False  # also goes through the compiler, which is slow
    tolerance32: float = 1e-5

    def inputs(self, dtype=torch.float64, batch=3, length=None):
        return [each.to(dtype) for each in self.make(batch, length or self.length)]

    def is_batched(self, index):
        return self.batched is None or index in self.batched


def _randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def _signals(batch, length):
    return [_randn(batch, 2, length)]


def _wavelet(name, function, length=700, traced=False, **settings):
    # In no order, from wider than the signal up to Nyquist.
    frequencies = [*np.geomspace(0.4, 500, 11)[::-1].tolist(), 33.0, 33.0]
    call = partial(function, frequencies=frequencies, sample_rate=1000.0, **settings)
    return Sample(name, call, _signals, length, widens=True, traced=traced)


def _deform(name, channels, groups, taps, spread=2.0, traced=False, **settings):
    def make(batch, length):
        span = settings.get("dilation", 1) * (taps - 1) + 1
        outputs = (length + 2 * settings["padding"] - span) // settings.get("stride", 1) + 1
        shape = (batch, groups, taps, outputs)
        return [_randn(batch, channels, length), spread * _randn(*shape), _randn(*shape)]

    length = 9000 if spread > 100 else 700
    return Sample(name, partial(pipeops.deform_sample1d, **settings), make, length, traced=traced)


SAMPLES = [
    _wavelet("cwt", pipeops.cwt, 5003),
    _wavelet("cwt-reflect-energy", pipeops.cwt, padding="reflect", norm="energy", omega0=4.0),
    _wavelet("cwt-hop", pipeops.cwt, 5003, traced=True, hop=12),
    _wavelet("scalogram", pipeops.scalogram, 5003, traced=True, width=13),
    _wavelet("scalogram-reflect", pipeops.scalogram, width=1, padding="reflect", norm="energy"),
    _deform("deform", 32, 2, 3, traced=True, padding=1),
    _deform("deform-wide", 75, 1, 4, stride=3, padding=5, dilation=3, offset_scale=0.7),
    _deform("deform-seven-channels", 7, 7, 1, padding=0),
    _deform("deform-far", 6, 2, 3, spread=3000.0, padding=1),
]
