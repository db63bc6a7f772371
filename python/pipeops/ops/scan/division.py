"""The scan kernels' arguments, and how their work is cut up."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pipeops.ops._backend import backend_for
from pipeops.ops._extension import lanes
from pipeops.ops.scan.checks import Inputs

CHUNK = 128
_GPU_CHANNELS = 32
_LEAST_SEGMENT = 512


class Scan(NamedTuple):
    """``Scan`` in csrc/scan/scan.h."""

    u: Tensor
    delta: Tensor
    z: Tensor | None
    A: Tensor
    B: Tensor
    C: Tensor
    D: Tensor | None
    delta_bias: Tensor | None
    initial_state: Tensor | None
    lengths: Tensor | None
    checkpoints: Tensor | None
    softplus: bool
    B_varies: bool
    C_varies: bool
    shared: int
    part_channels: int
    segments: int

    @property
    def parts(self) -> int:
        return self.u.shape[1] // self.shared * -(-self.shared // self.part_channels)


class Gradients(NamedTuple):
    """``ScanGradients`` in csrc/scan/scan.h."""

    y: Tensor
    last_state: Tensor
    u: Tensor | None
    delta: Tensor | None
    z: Tensor | None
    initial_state: Tensor
    varying: Tensor
    per_state: Tensor
    per_channel: Tensor


def _for_threads(u: Tensor, shared: int) -> tuple[int, int]:
    """Shares the work by rows, then by channels and, if threads would still idle, by time."""
    batch, dim, length = u.shape
    threads, width = torch.get_num_threads(), lanes(u.dtype)
    runs, strips = max(batch * dim // shared, 1), -(-shared // width)
    parts = 1
    while parts < strips and runs * parts % threads and runs * parts < 4 * threads:
        parts += 1
    ways = min(threads // (runs * parts), length // _LEAST_SEGMENT)
    # One segment more than threads: the one whose start is known is done while others are measured.
    return -(-strips // parts) * width, ways + 1 if ways > 1 else 1


def _with_groups(coefficients: Tensor) -> Tensor:
    if coefficients.ndim == 2:
        return coefficients[None, ..., None]
    return coefficients if coefficients.ndim == 4 else coefficients.unsqueeze(1)


def divided(inputs: Inputs, checkpoints: Tensor, softplus: bool) -> Scan:
    u, delta, A, B, C, D, z, bias, initial, lengths = inputs
    sizes = (u.shape[1] // (each.shape[1] if each.ndim == 4 else 1) for each in (B, C))
    shared = max(math.gcd(*sizes), 1)
    division = (
        _for_threads(u, shared)
        if backend_for(u) == "cpu"
        else (_GPU_CHANNELS, -(-u.shape[2] // CHUNK))
    )
    tensors = (u, delta, z, A, _with_groups(B), _with_groups(C), D, bias, initial, lengths)
    kept = checkpoints.contiguous() if checkpoints.numel() else None
    return Scan(*tensors, kept, softplus, B.ndim > 2, C.ndim > 2, shared, *division)
