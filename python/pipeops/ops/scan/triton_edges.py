"""The states, or their adjoints, between the segments of a scan: measured from zero, and carried."""

import triton
import triton.language as tl
from torch import Tensor

from pipeops.ops._triton import block_size, launch, program
from pipeops.ops.scan.division import Scan
from pipeops.ops.scan.triton_tiles import (LOG2E, Inputs, Strided, coefficients, edge, extent, gate_of, of_channel, rates_of, series, shifted, step_sizes, strided, timed)

_WARPS, _STATES = 1, 8


@triton.jit
def _chain_slowly(
    exponent_1: tl.tensor, offset_1: tl.tensor, exponent_2: tl.tensor, offset_2: tl.tensor
) -> tl.tensor:
    """Adds exponents, since a product of many decays near 1 would gather their rounding."""
    return exponent_1 + exponent_2, tl.exp(exponent_2) * offset_1 + offset_2


@triton.jit
def _measure(
    s: tl.tensor,
    source: tl.tensor,
    segments: tl.tensor,
    tiles: tl.tensor,
    edges: tl.tensor,
    elapsed: tl.tensor,
    BACKWARD: tl.constexpr,
    STATES: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """What a segment of ``tiles`` gives from zero. ``source`` is u or, backward, y's gradient."""
    blocks = tl.cdiv(s.states, STATES)
    row, segment, place = program(segments, s.dim * blocks)
    channel, n = place // blocks, place % blocks * STATES + tl.arange(0, STATES)
    exists, length = n < s.states, extent(s, row)[1]
    rates, bias = rates_of(s, channel, n, exists) * LOG2E, of_channel(s.bias, channel)
    total, covered = tl.zeros([STATES, STEPS], rates.dtype), tl.zeros([], tl.float64)
    done = row * 0
    # From the far edge, so that each term decays over the dt covered so far.
    while done < tiles:
        t = (segment * tiles + (done if BACKWARD else tiles - 1 - done)) * STEPS + tl.arange(0, STEPS)
        live = t < length
        dt = step_sizes(s, tl.load(series(s.delta, row, channel, t), live, 0) + bias, live)
        given = tl.load(series(source, row, channel, t), live, 0)
        if BACKWARD:
            tile = coefficients(s.C, s.C_size, row, channel, n, exists, t, live)
            given *= gate_of(s.z, row, channel, t, live)
            wait = tl.cumsum(dt, 0)
        else:
            tile = coefficients(s.B, s.B_size, row, channel, n, exists, t, live)
            given *= dt
            wait = tl.cumsum(shifted(dt, 1), 0, reverse=True)
        wait += covered.to(dt.dtype)
        total += tl.exp2(rates[:, None] * wait[None, :]) * (tile * given[None, :])
        covered += tl.sum(dt, 0)
        done += 1
    tl.store(edge(edges, row, segment + 1 - BACKWARD, n, channel), tl.sum(total, 1), exists)
    tl.store(elapsed + (row * segments + segment) * s.dim + channel, covered, place % blocks == 0)


@triton.jit
def _carry(
    A: tl.tensor,
    start: tl.tensor,
    edges: tl.tensor,
    elapsed: tl.tensor,
    finish: tl.tensor,
    dim: tl.tensor,
    states: tl.tensor,
    segments: tl.tensor,
    BACKWARD: tl.constexpr,
    SEGMENTS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    row, n, strip = program(states, tl.cdiv(dim, CHANNELS))
    channel = strip * CHANNELS + tl.arange(0, CHANNELS)
    exists = channel < dim
    rates = tl.load(A.data + channel * A.stride[0] + n * A.stride[1], exists, 0)
    h = tl.zeros([CHANNELS], rates.dtype)
    if start.data is not None:
        h = tl.load(start.data + row * start.stride[0] + channel * start.stride[1] + n * start.stride[2], exists, 0)
    tl.store(edge(edges, row, (row * 0 + segments) * BACKWARD, n, channel), h, exists)
    done = row * 0
    while done < segments:
        i = done + tl.arange(0, SEGMENTS)[:, None]
        mask = (i < segments) & exists[None, :]
        if BACKWARD:
            i = segments - 1 - i
        exponent = rates[None, :] * tl.load(
            elapsed + (row * segments + i) * dim + channel[None, :], mask, 0
        )
        at = edge(edges, row, i + 1 - BACKWARD, n, channel[None, :])
        exponent, offset = tl.associative_scan((exponent, tl.load(at, mask, 0)), 0, _chain_slowly)
        values = tl.exp(exponent) * h[None, :] + offset
        tl.debug_barrier()  # every warp must have read what is now overwritten
        tl.store(at, values, mask)
        h = tl.sum(tl.where(tl.arange(0, SEGMENTS)[:, None] == SEGMENTS - 1, values, 0), 0)
        done += SEGMENTS
    tl.store(finish + (row * dim + channel) * states + n, h, exists)


def find_edges(
    s: Scan,
    inputs: Inputs,
    cuts: tuple[int, int, int],
    grad_y: Tensor | None,
    start: Tensor | None,
    finish: Tensor,
) -> Strided:
    """The states or, given ``grad_y``, the adjoints.

    ``cuts`` is the number of segments, the tiles in each, and the steps in each of those.
    """
    (batch, dim, _), states, backward = s.u.shape, s.A.shape[1], int(grad_y is not None)
    segments, tiles, steps = cuts
    edges = strided(s.u.new_empty(batch, segments + 1, states, dim))
    elapsed = s.u.new_empty(batch, segments, dim)
    block = block_size(states, _STATES)
    launch(
        _measure,
        batch * segments * dim * triton.cdiv(states, block),
        *(inputs, inputs.u if grad_y is None else timed(grad_y), segments, tiles, edges, elapsed),
        BACKWARD=backward,
        STATES=block,
        STEPS=steps,
        num_warps=_WARPS,
    )
    channels = block_size(dim, 16)
    launch(
        _carry,
        batch * states * triton.cdiv(dim, channels),
        *(inputs.A, strided(start), edges, elapsed, finish, dim, states, segments),
        BACKWARD=backward,
        SEGMENTS=block_size(segments, 64, 2),
        CHANNELS=channels,
    )
    return edges
