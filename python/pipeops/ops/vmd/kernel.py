"""Runs the sweep kernel, for ``vmd`` and for the vmdpy adapter."""

from typing import NamedTuple

import torch
from torch import Tensor

from pipeops.ops._extension import run, with_huge_pages
from pipeops.ops.vmd.checks import Settings

_WIDEST_VECTOR = 16


class Swept(NamedTuple):
    modes: Tensor  # (signals, K, T): cosine spectra
    centres: Tensor  # (signals, K), float64
    iterations: Tensor
    converged: Tensor
    other_modes: Tensor | None  # with a history, sweeps 2, 4, ... write here instead
    history: Tensor | None  # (signals, max_iter, K): the centres after each sweep


def run_sweeps(
    spectrum: Tensor, settings: Settings, *, absolute: float = -1.0, with_history: bool = False
) -> Swept:
    """Sweeps ``(signals, T)``, stopping also once the squared changes are within ``absolute``."""
    signals, length = spectrum.shape
    count, bins = len(settings.starts), -(-length // _WIDEST_VECTOR) * _WIDEST_VECTOR
    residual = spectrum.new_zeros(signals, bins)
    residual[:, :length] = spectrum
    modes = with_huge_pages(spectrum.new_empty(signals, count, bins)).zero_()
    centres = spectrum.new_tensor(settings.starts, dtype=torch.float64).repeat(signals, 1)
    other = torch.zeros_like(modes) if with_history else None
    history = centres.new_empty(signals, settings.max_iter, count) if with_history else None
    outcomes = spectrum.new_empty(signals, 2, dtype=torch.int64)
    limits = (settings.max_iter, settings.alpha, settings.tau, settings.tol or -1.0, absolute)
    run(
        "vmd_sweeps",
        spectrum.dtype,
        (residual, modes, other, centres, history, outcomes, length, *limits, settings.dc),
    )
    other = None if other is None else other[..., :length]
    return Swept(
        modes[..., :length], centres, outcomes[:, 0], outcomes[:, 1].bool(), other, history
    )
