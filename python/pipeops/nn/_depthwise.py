"""A depthwise convolution that keeps a channels-last input as it is."""

import torch
from torch import Tensor, nn


def depthwise_conv1d(x: Tensor, layer: nn.Conv1d, padding: int) -> Tensor:
    """``conv1d`` would first copy the input into channels-first order; ``conv2d`` does not."""
    geometry = (1, *layer.stride), (0, padding), (1, *layer.dilation)
    planes = x.mT.unsqueeze(1).permute(0, 3, 1, 2)
    return torch.conv2d(planes, layer.weight[:, :, None], layer.bias, *geometry, layer.groups)[
        :, :, 0
    ]
