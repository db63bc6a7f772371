"""``torch.conv2d`` for channels-last images, with full or depthwise weights."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeops.ops import _extension
from pipeops.ops._extension import with_huge_pages
from pipeops.ops._library import needs_gradient
from pipeops.ops.dense.product import column_sums, multiply_into
from pipeops.ops.dense.suitability import suit_kernels, suits_gradient_kernel

_CHANNELS_LAST = torch.channels_last
_VALUES_IN_A_PART, _MOST_PARTS = 1 << 15, 64


class ImageConvolution(NamedTuple):
    """``ImageConvolution`` in csrc/dense/dense.h."""

    x: Tensor
    weight: Tensor
    row_stride: int
    column_stride: int
    row_padding: int
    column_padding: int


def _empty_image(like: Tensor, batch: int, channels: int, height: int, width: int) -> Tensor:
    strides = height * width * channels, 1, width * channels, channels
    return with_huge_pages(like.new_empty_strided((batch, channels, height, width), strides))


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: tuple[int, ...]) -> Tensor:
    (batch, channels, height, width), (outputs, inputs, rows, columns) = x.shape, weight.shape
    convolution = ImageConvolution(x, weight.contiguous(memory_format=_CHANNELS_LAST), *geometry)
    down = (height + 2 * convolution.row_padding - rows) // convolution.row_stride + 1
    across = (width + 2 * convolution.column_padding - columns) // convolution.column_stride + 1
    out = _empty_image(x, batch, outputs, down, across)
    kernel = "full_convolution" if inputs == channels else "depthwise_convolution"
    bias = None if bias is None else bias.contiguous()
    _extension.run(kernel, torch.float32, convolution, bias, out)
    return out


def _depthwise_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, geometry: tuple[int, ...]
) -> tuple[Tensor, Tensor, Tensor]:
    convolution = ImageConvolution(x, weight.contiguous(memory_format=_CHANNELS_LAST), *geometry)
    channels, _, rows, columns = weight.shape
    grad_x = _empty_image(x, *x.shape)
    parts = min(x.numel() // _VALUES_IN_A_PART + 1, _MOST_PARTS)
    partial_sums = x.new_empty(parts + parts % 2, rows * columns + 1, channels)
    kernel = "depthwise_convolution_backward"
    _extension.run(kernel, torch.float32, convolution, grad, grad_x, partial_sums)
    by_tap = partial_sums.sum(0)
    return grad_x, by_tap[:-1].T.reshape(weight.shape), by_tap[-1]


def _as_rows(image: Tensor, length: int) -> Tensor:
    """Views a channels-last tensor's memory as a matrix with rows of this length."""
    return image.as_strided((image.numel() // length, length), (length, 1))


def _patch_gradients(
    grad: Tensor, x: Tensor, weight: Tensor, wanted: tuple[bool, ...]
) -> tuple[Tensor | None, ...]:
    """Differentiates a convolution whose patches tile the image, which is a matrix product."""
    (batch, _, height, width), (outputs, channels, rows, columns) = x.shape, weight.shape
    depth, grad_rows = rows * columns * channels, _as_rows(grad, outputs)
    grid = batch * height // rows, width // columns
    weight, grad_x, grad_weight = weight.contiguous(memory_format=_CHANNELS_LAST), None, None
    if wanted[0]:
        grad_x = _empty_image(x, *x.shape)
        matrix = _as_rows(weight, depth)
        if rows == 1:
            multiply_into(_as_rows(grad_x, depth), grad_rows, matrix)
        else:
            patches = multiply_into(x.new_empty(len(grad_rows), depth), grad_rows, matrix)
            in_place = _as_rows(grad_x, depth).view(grid[0], rows, grid[1], -1)
            in_place.copy_(patches.view(*grid, rows, -1).transpose(1, 2))
    if wanted[1]:
        grad_weight, patches = torch.empty_like(weight), _as_rows(x, depth)
        if rows > 1:
            patches = patches.view(grid[0], rows, grid[1], -1).transpose(1, 2).reshape(-1, depth)
        multiply_into(_as_rows(grad_weight, depth), grad_rows.T, patches)
    return grad_x, grad_weight, column_sums(grad_rows) if wanted[2] else None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: tuple[int, ...]
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = geometry
        return _forward(x, weight, bias, geometry)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad[:3]
        (_, channels, height, width), (outputs, inputs, rows, columns) = x.shape, weight.shape
        if suits_gradient_kernel(grad):
            grad = grad.contiguous(memory_format=_CHANNELS_LAST)
            if inputs != channels:
                grad_x, grad_weight, grad_bias = _depthwise_gradients(grad, x, weight, ctx.geometry)
                return grad_x, grad_weight, grad_bias if wanted[2] else None, None
            if ctx.geometry == (rows, columns, 0, 0) and height % rows == width % columns == 0:
                return *_patch_gradients(grad, x, weight, wanted), None
        stride, padding, groups = ctx.geometry[:2], ctx.geometry[2:], channels // inputs
        settings = [outputs], stride, padding, [1, 1], False, [0, 0], groups, wanted
        return *torch.ops.aten.convolution_backward(grad, x, weight, *settings), None


def _kernel_geometry(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, groups: int
) -> tuple[int, ...] | None:
    """Returns the strides and paddings, or None for a convolution that the kernels do not do."""
    if not (suit_kernels(x, weight, bias) and x.ndim == weight.ndim == 4):
        return None
    (_, channels, height, width), (outputs, inputs, rows, columns) = x.shape, weight.shape
    if padding == "same" and stride == (1, 1) and rows % 2 and columns % 2:
        padding = rows // 2, columns // 2
    fits = (
        # torch's result is channels-last, as ours is, only if the input has several channels last.
        x.is_contiguous(memory_format=_CHANNELS_LAST)
        and 1 < channels == groups * inputs
        and (groups == 1 or groups == channels == outputs)
        and (bias is None or bias.shape == (outputs,))
        and type(stride) is type(padding) is tuple
        and len(stride) == len(padding) == 2
        and 0 < stride[0] < 2**31
        and 0 < stride[1] < 2**31
        and 0 <= padding[0] < rows <= height + 2 * padding[0]
        and 0 <= padding[1] < columns <= width + 2 * padding[1]
    )
    return (*stride, *padding) if fits else None


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Takes the arguments of ``torch.conv2d``. The kernels need them as ``Conv2d`` passes them."""
    geometry = dilation == (1, 1) and _kernel_geometry(input, weight, bias, stride, padding, groups)
    if not geometry:
        return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)
    if needs_gradient(input, weight, bias):
        return _Convolution.apply(input, weight, bias, geometry)
    return _forward(input, weight, bias, geometry)
