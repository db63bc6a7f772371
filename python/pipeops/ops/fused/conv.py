"""Mamba's convolution and SiLU, over ``(batch, T, channels)`` and the steps before it."""

import torch
from torch import Tensor

from pipeops.ops._depthwise import depthwise_conv1d
from pipeops.ops._extension import run, with_huge_pages
from pipeops.ops.fused.shortcut import dense_rows, shortcut

_TILE = 128


def plain_conv(x: Tensor, past: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.nn.functional.silu(depthwise_conv1d(torch.cat([past, x], 1).mT, weight, bias)).mT


def _convolution(
    x: Tensor, past: Tensor, weight: Tensor, bias: Tensor | None
) -> tuple[Tensor, ...]:
    """``Convolution`` in csrc/conv/conv.h."""
    channels = x.shape[2]
    # The kernel trusts its arguments, and a layer's weights can be replaced by any others.
    weight = weight.view(channels, 1, past.shape[1] + 1)
    last = x.new_zeros(channels) if bias is None else bias
    return dense_rows(x), dense_rows(past), torch.stack([*weight[:, 0].unbind(1), last])


def _forward(_training: bool, x: Tensor, *rest: Tensor) -> tuple[Tensor]:
    out = with_huge_pages(x.new_empty(x.shape))
    run("causal_conv", x.dtype, _convolution(x, *rest), out)
    return (out,)


def _backward(
    grad: Tensor, x: Tensor, past: Tensor, weight: Tensor, bias: Tensor | None
) -> tuple[Tensor, ...]:
    (batch, length, channels), before = x.shape, past.shape[1]
    inputs = with_huge_pages(x.new_empty(batch, before + length, channels))
    pieces = x.new_empty(batch, -(-inputs.shape[1] // _TILE), before + 2, channels)
    convolution = _convolution(x, past, weight, bias)
    run("causal_conv_backward", x.dtype, convolution, dense_rows(grad), inputs, pieces)
    weights = pieces.sum((0, 1))
    return inputs[:, before:], inputs[:, :before], weights[:-1].T[:, None], weights[-1]


causal_conv = shortcut(plain_conv, _forward, _backward)
