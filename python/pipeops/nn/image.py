"""Blocks for time-frequency images."""

import torch
from torch import Tensor, nn

from pipeops.ops.fused.gate import gated, plain_gated
from pipeops.ops.fused.planar import convolved


class LDConv(nn.Module):
    """``relu(pointwise(depthwise(x)) + b)``: ``(B, C_in, H, W)`` to ``(B, C_out, H, W)``."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3):
        super().__init__()
        self.depthwise = nn.Conv2d(
            in_channels, in_channels, kernel_size, padding="same", groups=in_channels, bias=False
        )
        self.pointwise = nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            return self.pointwise(self.depthwise(x)).relu_()
        else:  # which the script compiler must be able to pass over
            spread = convolved(x, self.depthwise)
            spread = self.depthwise(x) if spread is None else spread
            mixed = convolved(spread, self.pointwise, activation=nn.ReLU)
            return self.pointwise(spread).relu_() if mixed is None else mixed


class CoordinateAttention(nn.Module):
    """Gates ``(B, C, H, W)`` by row and by column, from the means along each.

    The shared layer has ``C / reduction`` channels, and at least 8.
    """

    def __init__(self, channels: int, reduction: int = 16):
        super().__init__()
        hidden = max(8, channels // reduction)
        self.shared = nn.Linear(channels, hidden, bias=False)
        self.norm = nn.BatchNorm1d(hidden)
        self.row_gate = nn.Linear(hidden, channels)
        self.column_gate = nn.Linear(hidden, channels)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1)
        rows, columns = self.gates(pixels)
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            pixels = plain_gated(pixels, rows, columns, None)
        else:
            pixels = gated(pixels, rows, columns)
        return pixels.permute(0, 3, 1, 2)

    def gates(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """``(B, H, W, C)`` to the rows' gates ``(B, H, C)`` and the columns' ``(B, W, C)``."""
        height, width = pixels.shape[1:3]
        means = torch.cat([pixels.sum(2) / width, pixels.sum(1) / height], 1)
        shared = nn.functional.hardswish(self.norm(self.shared(means).mT)).mT
        rows, columns = shared.split([height, width], 1)
        return self.row_gate(rows).sigmoid(), self.column_gate(columns).sigmoid()
