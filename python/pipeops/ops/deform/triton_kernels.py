"""The sampling in Triton. A program finds a tap's positions once for a tile of channels."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from pipeops.ops._gpu import constants
from pipeops.ops._triton import block_size, launch, program
from pipeops.ops.deform.sampling import Sampling


@triton.jit
def _at(
    tensor: tl.tensor, strides: tl.tensor, signal: tl.tensor, channel: tl.tensor, t: tl.tensor
) -> tl.tensor:
    return tensor + signal * strides[0] + channel[:, None] * strides[1] + t[None, :] * strides[2]


@triton.jit
def _tap(
    taps: tl.tensor,
    strides: tl.tensor,
    signal: tl.tensor,
    group: tl.tensor,
    k: tl.tensor,
    t: tl.tensor,
    live: tl.tensor,
) -> tl.tensor:
    return tl.load(
        taps + signal * strides[0] + group * strides[1] + k * strides[2] + t * strides[3], live, 0
    )


@triton.jit
def _position(
    offset: tl.tensor,
    k: tl.tensor,
    t: tl.tensor,
    taps: tl.tensor,
    geometry: tl.tensor,
    scale: tl.tensor,
) -> tl.tensor:
    """The whole part and the fraction, as ``Sampling::position`` in csrc/deform/deform.h."""
    stride, padding, dilation = geometry
    middle = (k * 0 + dilation) * (taps - 1) // 2
    shift = tl.load(scale) * ((k * dilation - middle).to(tl.float64) + offset.to(tl.float64))
    tame = tl.abs(shift) < 1125899906842624.0
    whole = tl.floor(tl.where(tame, shift, 0))
    fraction = tl.where(tame | (shift != shift), shift - whole, 0)
    return tl.where(tame, t * stride - padding + middle + whole.to(tl.int64), -2), fraction.to(
        offset.dtype
    )


@triton.jit
def _inside(at: tl.tensor, length: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return mask & ((at >= 0) & (at < length))[None, :]


@triton.jit
def _forward(
    x: tl.tensor,
    x_strides: tl.tensor,
    offsets: tl.tensor,
    offset_strides: tl.tensor,
    weights: tl.tensor,
    weight_strides: tl.tensor,
    sizes: tl.tensor,
    geometry: tl.tensor,
    scale: tl.tensor,
    out: tl.tensor,
    out_strides: tl.tensor,
    CHANNELS: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    length, groups, channels, taps, outputs = sizes
    strips = tl.cdiv(channels, CHANNELS)
    signal, tile, strip = program(tl.cdiv(outputs, STEPS), groups * strips)
    group, within = strip // strips, strip % strips * CHANNELS + tl.arange(0, CHANNELS)
    channel, t = group * channels + within, tile * STEPS + tl.arange(0, STEPS)
    mask = (within < channels)[:, None] & (t < outputs)[None, :]
    total = tl.zeros([CHANNELS, STEPS], out.dtype.element_ty)
    k = signal * 0
    while k < taps:
        weight = _tap(weights, weight_strides, signal, group, k, t, t < outputs)
        whole, fraction = _position(
            _tap(offsets, offset_strides, signal, group, k, t, t < outputs),
            k,
            t,
            taps,
            geometry,
            scale,
        )
        at = _at(x, x_strides, signal, channel, whole)
        total += tl.load(at, _inside(whole, length, mask), 0) * (weight * (1 - fraction))[None, :]
        total += (
            tl.load(at + x_strides[2], _inside(whole + 1, length, mask), 0)
            * (weight * fraction)[None, :]
        )
        k += 1
    tl.store(_at(out, out_strides, signal, channel, t), total, mask)


@triton.jit
def _backward(
    x: tl.tensor,
    x_strides: tl.tensor,
    offsets: tl.tensor,
    offset_strides: tl.tensor,
    weights: tl.tensor,
    weight_strides: tl.tensor,
    sizes: tl.tensor,
    geometry: tl.tensor,
    scale: tl.tensor,
    grad_out: tl.tensor,
    out_strides: tl.tensor,
    grad_x: tl.tensor,
    grad_strides: tl.tensor,
    grad_offsets: tl.tensor,
    grad_weights: tl.tensor,
    CHANNELS: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    length, groups, channels, taps, outputs = sizes
    signal, tile, tap = program(tl.cdiv(outputs, STEPS), groups * taps)
    group, k, t = tap // taps, tap % taps, tile * STEPS + tl.arange(0, STEPS)
    weight = _tap(weights, weight_strides, signal, group, k, t, t < outputs)
    whole, fraction = _position(
        _tap(offsets, offset_strides, signal, group, k, t, t < outputs), k, t, taps, geometry, scale
    )
    level = tl.zeros([STEPS], weight.dtype)
    slope = level
    first = signal * 0
    while first < channels:
        within = first + tl.arange(0, CHANNELS)
        channel = group * channels + within
        mask = (within < channels)[:, None] & (t < outputs)[None, :]
        has_left, has_right = _inside(whole, length, mask), _inside(whole + 1, length, mask)
        grad = tl.load(_at(grad_out, out_strides, signal, channel, t), mask, 0)
        at = _at(x, x_strides, signal, channel, whole)
        left = tl.load(at, has_left, 0)
        level += tl.sum(grad * left, 0)
        slope += tl.sum(grad * (tl.load(at + x_strides[2], has_right, 0) - left), 0)
        if grad_x is not None:
            to = _at(grad_x, grad_strides, signal, channel, whole)
            tl.atomic_add(to, grad * (weight * (1 - fraction))[None, :], has_left, sem="relaxed")
            tl.atomic_add(
                to + grad_strides[2], grad * (weight * fraction)[None, :], has_right, sem="relaxed"
            )
        first += CHANNELS
    place = (signal * groups * taps + tap) * outputs + t
    tl.store(grad_weights + place, level + fraction * slope, t < outputs)
    tl.store(grad_offsets + place, weight * slope * tl.load(scale).to(weight.dtype), t < outputs)


def _launch(kernel: Any, s: Sampling, each_tile: int | None, *rest: Any) -> None:
    """``each_tile`` programs for each group's tile of outputs; by default one for each strip."""
    batch, groups, taps, outputs = s.offsets.shape
    channels = s.x.shape[1] // groups
    strip = block_size(channels, 16)
    steps = block_size(outputs, 1024 // strip, 16)
    launch(
        kernel,
        batch * triton.cdiv(outputs, steps) * groups * (each_tile or triton.cdiv(channels, strip)),
        *(each for tensor in s[:3] for each in (tensor, tensor.stride())),
        (s.x.shape[2], groups, channels, taps, outputs),
        (s.stride, s.padding, s.dilation),
        constants(s.x.device, s.offset_scale),
        *rest,
        CHANNELS=strip,
        STEPS=steps,
    )


def deform_sample(sampling: Sampling, out: Tensor) -> None:
    _launch(_forward, sampling, None, out, out.stride())


def deform_sample_backward(
    sampling: Sampling,
    grad_out: Tensor,
    grad_x: Tensor | None,
    grad_offsets: Tensor,
    grad_weights: Tensor,
) -> None:
    scattered = (None, (0, 0, 0)) if grad_x is None else (grad_x.zero_(), grad_x.stride())
    _launch(
        _backward,
        sampling,
        sampling.offsets.shape[2],
        grad_out,
        grad_out.stride(),
        *scattered,
        grad_offsets,
        grad_weights,
    )
