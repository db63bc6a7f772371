"""A pointwise or depthwise ``Conv2d`` with what follows it, in one pass, for inference.

torch takes about 0.1 ms to start each, which is most of a light network's time.
"""

import torch
from torch import Tensor, nn

from pipeops.ops._extension import run, with_huge_pages
from pipeops.ops.fused.shortcut import is_untouched, takes_kernel

ACTIVATIONS: dict[type, int] = {nn.Identity: 0, nn.ReLU: 1, nn.Hardswish: 2}


def _kernel_for(conv: nn.Conv2d, x: Tensor) -> str | None:
    if conv.dilation != (1, 1) or conv.padding_mode != "zeros":
        return None
    (outputs, inputs, tall, wide), channels = conv.weight.shape, x.shape[1]
    centred = tall % 2 and wide % 2 and conv.padding in ("same", (tall // 2, wide // 2))
    if not centred or conv.stride[0] != conv.stride[1]:
        return None
    if (inputs, tall, wide, conv.stride[0], conv.groups) == (channels, 1, 1, 1, 1):
        return "pointwise_conv"
    return "depthwise_conv" if (outputs, inputs, conv.groups) == (channels, 1, channels) else None


def convolved(
    x: Tensor, conv: nn.Conv2d, norm: nn.BatchNorm2d | None = None, activation: type = nn.Identity
) -> Tensor | None:
    """``activation()(norm(conv(x)))``, or None if the layers themselves must run.

    The caller answers for the norm and the activation being untouched.
    """
    if (
        torch.is_grad_enabled()
        or type(x) is not Tensor
        or not is_untouched(conv, nn.Conv2d)
        or (norm is not None and norm.training)
        # If it is in both orders, as one channel is, torch's result is channels-first.
        or (x.ndim != 4 or x.is_contiguous())
    ):
        return None
    weight = conv.weight
    per_channel: list[Tensor | None] = [conv.bias, None, None, None, None]
    if norm is not None:
        per_channel[1:] = norm.running_mean, norm.running_var, norm.weight, norm.bias
    if not (
        takes_kernel(x, weight, *per_channel)
        and (kernel := _kernel_for(conv, x))
        and x.is_contiguous(memory_format=torch.channels_last)
        and activation in ACTIVATIONS
        and all(each is None or each.shape == weight.shape[:1] for each in per_channel)
        and (norm is None or all(each is not None for each in per_channel[1:]))
    ):
        return None
    (batch, _, height, width), stride = x.shape, conv.stride[0]
    shape = batch, -(-height // stride), -(-width // stride), weight.shape[0]
    out = with_huge_pages(x.new_empty(shape))
    settings = 0.0 if norm is None else norm.eps, stride, ACTIVATIONS[activation]
    run(kernel, x.dtype, (x.permute(0, 2, 3, 1), weight, *per_channel, *settings), out)
    return out.permute(0, 3, 1, 2)
