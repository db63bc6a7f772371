"""Runs the sweep kernels, for ``vmd`` and for the vmdpy adapter."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pipeops.ops._backend import runner
from pipeops.ops._extension import with_huge_pages
from pipeops.ops._gpu import constants
from pipeops.ops.vmd.checks import Settings

# Values in a slice: on the CPU so that temporaries stay in cache, and on a GPU just to bound them.
_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 26}

run = runner("pipeops.ops.vmd")


def slices(like: Tensor, count: int, values_each: int, multiple: int = 1) -> Iterator[slice]:
    size = max(_AT_ONCE["cpu" if like.is_cpu else "cuda"] // (values_each * multiple), 1) * multiple
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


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
    converged: Tensor  # 0 or 1
    previous_modes: Tensor | None  # with a history: the modes before the last sweep
    history: Tensor | None  # (signals, max_iter, K): the centres after each sweep


def _starts(spectrum: Tensor, settings: Settings) -> Tensor:
    return constants(spectrum.device, *settings.starts).expand(spectrum.shape[0], -1).clone()


def run_sweeps(
    spectrum: Tensor, settings: Settings, *, absolute: float = -1.0, with_history: bool = False
) -> Swept:
    """Sweeps ``(signals, T)``, stopping also once the squared changes are within ``absolute``.

    That limit and the history are for the CPU alone.
    """
    signals, length = spectrum.shape
    count = len(settings.starts)
    modes = with_huge_pages(spectrum.new_empty(signals, count, length))
    centres = _starts(spectrum, settings)
    previous = torch.empty_like(modes) if with_history else None
    history = centres.new_empty(signals, settings.max_iter, count) if with_history else None
    outcomes = spectrum.new_empty(signals, 2, dtype=torch.int64)
    tensors = (spectrum.contiguous(), modes, previous, centres, history, outcomes)
    limits = (settings.max_iter, settings.alpha, settings.tau, settings.tol or -1.0, absolute)
    run("vmd_sweeps", spectrum, Sweeps(*tensors, *limits, settings.dc))
    iterations, converged = outcomes.unbind(1)
    return Swept(modes, centres, iterations, converged, previous, history)


def reverse_sweeps(
    spectrum: Tensor,
    iterations: Tensor,
    grad_modes: Tensor,
    grad_centres: Tensor,
    settings: Settings,
) -> Tensor:
    """On the CPU: from gradients for the sorted modes' spectra and centres to the spectrum's."""
    grad = torch.empty_like(spectrum)
    tensors = (spectrum, grad_modes, None, _starts(spectrum, settings), None, iterations[:, None])
    limits = (max(int(iterations.max()), 1), settings.alpha, settings.tau, -1.0, -1.0)
    run("vmd_sweeps_backward", grad, Sweeps(*tensors, *limits, settings.dc), grad_centres, grad)
    return grad
