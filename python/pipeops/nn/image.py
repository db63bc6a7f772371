"""Blocks for time-frequency images."""

import torch
from torch import Tensor, nn

from pipeops.ops.dense import gated


class LDConv(nn.Module):
    """A depthwise-separable convolution and ReLU: ``(B, C_in, H, W)`` to ``(B, C_out, H, W)``.

    Example:
        >>> y = pipeops.nn.LDConv(3, 16)(torch.randn(2, 3, 32, 32))
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3):
        super().__init__()
        self.depthwise = nn.Conv2d(
            in_channels, in_channels, kernel_size, padding="same", groups=in_channels, bias=False
        )
        self.pointwise = nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(x)).relu_()


class CoordinateAttention(nn.Module):
    """Gates ``(B, C, H, W)`` by row and by column, from the means along each.

    See Hou et al. (2021), arXiv:2103.02907. The shared layer has ``max(8, C / reduction)`` units.

    Example:
        >>> y = pipeops.nn.CoordinateAttention(16)(torch.randn(2, 16, 32, 32))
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
        height, width = pixels.shape[1:3]
        means = torch.cat([pixels.sum(2) / width, pixels.sum(1) / height], 1)
        shared = nn.functional.hardswish(self.norm(self.shared(means).mT)).mT
        rows, columns = shared.split([height, width], 1)
        gates = self.row_gate(rows).sigmoid(), self.column_gate(columns).sigmoid()
        return gated(pixels, *gates).permute(0, 3, 1, 2)
