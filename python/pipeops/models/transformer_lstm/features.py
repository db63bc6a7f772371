"""What the networks are told of a window besides its readings."""

import math

import torch
from torch import Tensor

N_STATISTICS = 7
_DAY, _WEEK = 86_400, 604_800
_FIRST_MONDAY = 4 * _DAY  # of 1970


def window_statistics(x: Tensor) -> Tensor:
    """``(..., T)`` to ``(..., 7)``.

    They are the mean, variance, least and greatest value, mean size of a step, slope per sample,
    and the share of steps that cross the mean.
    """
    mean = x.mean(-1)
    about = x - mean[..., None]
    time = torch.arange(x.shape[-1], dtype=x.dtype, device=x.device) - (x.shape[-1] - 1) / 2
    above = about > 0
    found = (
        mean,
        about.square().mean(-1),
        x.amin(-1),
        x.amax(-1),
        x.diff().abs().mean(-1),
        (about * time).sum(-1) / time.square().sum(),
        (above[..., 1:] != above[..., :-1]).to(x.dtype).mean(-1),
    )
    return torch.stack(found, -1)


def alarm_statistics(levels: Tensor) -> Tensor:
    """``(..., T)`` to the count and the share of readings at level 1 or more, and the highest."""
    raised = (levels >= 1).to(levels.dtype)
    return torch.stack([raised.sum(-1), raised.mean(-1), levels.amax(-1)], -1)


def time_encodings(start: Tensor, n_times: int, sample_rate: float) -> Tensor:
    """``(B,)`` clock times to ``(B, n_times, 4)``: sine and cosine of the day, then of the week."""
    steps = torch.arange(n_times, dtype=torch.float64, device=start.device) / sample_rate
    seconds = ((start - _FIRST_MONDAY) % _WEEK)[:, None] + steps
    day, week = (2 * math.pi / period * seconds for period in (_DAY, _WEEK))
    return torch.stack([day.sin(), day.cos(), week.sin(), week.cos()], -1)
