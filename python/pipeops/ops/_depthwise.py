"""A depthwise convolution that keeps a channels-last input as it is."""

import torch
from torch import Tensor


def depthwise_conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
) -> Tensor:
    """``conv1d`` would first copy the input into channels-first order; ``conv2d`` does not."""
    geometry = (1, stride), (0, padding), (1, dilation)
    planes = x.mT.unsqueeze(1).permute(0, 3, 1, 2)
    # Not an index, whose gradient would be copied into channels-first order.
    return torch.conv2d(planes, weight[:, :, None], bias, *geometry, len(weight)).squeeze(2)
