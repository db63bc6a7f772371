"""``(B, H, W, C)`` times gates ``(B, H, C)`` and ``(B, W, C)``; then, given a shift, its ReLU."""

from torch import Tensor

from pipeops.ops._extension import run, with_huge_pages
from pipeops.ops.fused.shortcut import dense_rows, shortcut


def plain_gated(pixels: Tensor, rows: Tensor, columns: Tensor, shift: Tensor | None) -> Tensor:
    product = pixels * rows[:, :, None] * columns[:, None]
    return product if shift is None else (product + shift).relu()


def _gating(
    pixels: Tensor, rows: Tensor, columns: Tensor, shift: Tensor | None
) -> tuple[Tensor | None, ...]:
    """``Gating`` in csrc/image/gate.h. The views refuse any other size."""
    batch, height, width, channels = pixels.shape
    gates = rows.view(batch, height, channels), columns.view(batch, width, channels)
    added = None if shift is None else dense_rows(shift.view(channels))
    return *map(dense_rows, (pixels, *gates)), added


def _forward(_training: bool, pixels: Tensor, *rest: Tensor) -> tuple[Tensor]:
    out = with_huge_pages(pixels.new_empty(pixels.shape))
    run("gate_pixels", pixels.dtype, _gating(pixels, *rest), out)
    return (out,)


def _backward(
    grad: Tensor, pixels: Tensor, rows: Tensor, columns: Tensor, shift: Tensor | None
) -> tuple[Tensor | None, ...]:
    grads = [with_huge_pages(grad.new_empty(each.shape)) for each in (pixels, rows, columns, rows)]
    gating = _gating(pixels, rows, columns, shift)
    run("gate_pixels_backward", grad.dtype, gating, dense_rows(grad), *grads)
    return *grads[:3], None if shift is None else grads[3].sum((0, 1))


_by_kernel = shortcut(plain_gated, _forward, _backward)


def gated(pixels: Tensor, rows: Tensor, columns: Tensor, shift: Tensor | None = None) -> Tensor:
    """Torch keeps any other memory order as it is."""
    is_last = isinstance(pixels, Tensor) and pixels.stride(3) == 1  # torch.fx passes a proxy
    return (_by_kernel if is_last else plain_gated)(pixels, rows, columns, shift)
