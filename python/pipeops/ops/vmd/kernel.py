"""Runs the sweep kernel, for ``vmd`` and for the vmdpy adapter."""

from typing import NamedTuple

import torch
from torch import Tensor

from pipeops.ops._backend import runner
from pipeops.ops._extension import with_huge_pages
from pipeops.ops._gpu import constants
from pipeops.ops.vmd.checks import Settings

run = runner("pipeops.ops.vmd")


class Sweeps(NamedTuple):
    """``Sweeps`` in csrc/vmd/vmd.h."""

    spectrum: Tensor
    modes: Tensor
    previous_modes: Tensor | None
    centres: Tensor
    history: Tensor | None
    outcomes: Tensor
    max_sweeps: int
    alpha: float
    tau: float
    relative: float
    absolute: float
    pin_first: bool


class Swept(NamedTuple):
    modes: Tensor  # (signals, K, T): cosine spectra
    centres: Tensor  # (signals, K), float64
    iterations: Tensor
    converged: Tensor
    previous_modes: Tensor | None  # with a history: the modes before the last sweep
    history: Tensor | None  # (signals, max_iter, K): the centres after each sweep


def run_sweeps(
    spectrum: Tensor, settings: Settings, *, absolute: float = -1.0, with_history: bool = False
) -> Swept:
    """Sweeps ``(signals, T)``, stopping also once the squared changes are within ``absolute``.

    That limit and the history are for the CPU alone.
    """
    signals, length = spectrum.shape
    count = len(settings.starts)
    modes = with_huge_pages(spectrum.new_empty(signals, count, length))
    centres = constants(spectrum.device, *settings.starts).repeat(signals, 1)
    previous = torch.empty_like(modes) if with_history else None
    history = centres.new_empty(signals, settings.max_iter, count) if with_history else None
    outcomes = spectrum.new_empty(signals, 2, dtype=torch.int64)
    tensors = (spectrum.contiguous(), modes, previous, centres, history, outcomes)
    limits = (settings.max_iter, settings.alpha, settings.tau, settings.tol or -1.0, absolute)
    run("vmd_sweeps", spectrum, Sweeps(*tensors, *limits, settings.dc))
    return Swept(modes, centres, outcomes[:, 0], outcomes[:, 1].bool(), previous, history)
