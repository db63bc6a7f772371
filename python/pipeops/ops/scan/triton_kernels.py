"""The scan in Triton.

A program goes along one channel, and scans a (states, steps) tile at a time in parallel along time.
If rows and channels cannot fill the card, time is split too, which takes a measuring pass.
"""

import triton
import triton.language as tl
from torch import Tensor

from pipeops.ops._triton import block_size, launch, program
from pipeops.ops.scan.division import CHUNK, Scan
from pipeops.ops.scan.triton_backward import selective_scan_backward
from pipeops.ops.scan.triton_edges import find_edges
from pipeops.ops.scan.triton_tiles import (LOG2E, add_share, chain, coefficients, edge, extent, gate_of, inputs_of, of_channel, rates_of, series, step_sizes, strided, timed)

__all__ = ["selective_scan", "selective_scan_backward"]

_WARPS, _STATES, _BLOCKS = 1, 4, 4
_ENOUGH_PROGRAMS = 4096


@triton.jit
def _decayed(exponent: tl.tensor, h: tl.tensor) -> tl.tensor:
    """A slow decay is not rounded to the nearest factor, whose error would compound."""
    decayed = tl.exp(exponent) * h
    if h.dtype == tl.float32:
        decayed = tl.where(tl.abs(exponent) < 4e-3, h + exponent * (1 + exponent / 2) * h, decayed)
    return decayed


@triton.jit
def _forward(
    s: tl.tensor,
    segments: tl.tensor,
    tiles: tl.tensor,
    starts: tl.tensor,
    checkpoints: tl.tensor,
    y: tl.tensor,
    last_state: tl.tensor,
    BLOCKS: tl.constexpr,
    STATES: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """A pass takes ``BLOCKS`` of ``STATES``. ``starts`` is (batch, segments, states, dim)."""
    row, segment, channel = program(segments, s.dim)
    steps, length = extent(s, row)
    bias, place = of_channel(s.bias, channel), tl.arange(0, STEPS)
    first_state = row * 0
    while first_state < s.states:
        numbers, rates, states = (), (), ()
        for i in tl.static_range(BLOCKS):
            n = first_state + i * STATES + tl.arange(0, STATES)
            h = tl.zeros([STATES], y.data.dtype.element_ty)
            if starts.data is not None:
                h = tl.load(edge(starts, row, segment, n, channel), n < s.states, 0)
            numbers += (n,)
            rates += (rates_of(s, channel, n, n < s.states),)
            states += (h,)
        skip = tl.where(first_state == 0, of_channel(s.D, channel), 0)
        tile = segment * tiles
        t = tile * STEPS + place
        given = tl.load(series(s.u, row, channel, t), t < length, 0)
        delta = tl.load(series(s.delta, row, channel, t), t < length, 0)
        while tile < tl.minimum((segment + 1) * tiles, tl.cdiv(steps, STEPS)):
            t = tile * STEPS + place
            live = t < length
            dt = step_sizes(s, delta + bias, live)
            drive, covered = dt * given, tl.sum(dt, 0)
            out = tl.where(first_state == 0, skip * given, 0)
            # The next tile's, so that they arrive meanwhile.
            given = tl.load(series(s.u, row, channel, t + STEPS), t + STEPS < length, 0)
            delta = tl.load(series(s.delta, row, channel, t + STEPS), t + STEPS < length, 0)
            ends = ()
            for i in tl.static_range(BLOCKS):
                n, h = numbers[i], states[i]
                if checkpoints.data is not None:
                    tl.store(edge(checkpoints, row, tile, n, channel), h, n < s.states)
                b = coefficients(s.B, s.B_size, row, channel, n, n < s.states, t, live)
                c = coefficients(s.C, s.C_size, row, channel, n, n < s.states, t, live)
                decay = tl.exp2((rates[i] * LOG2E)[:, None] * dt[None, :])
                decays, offsets = tl.associative_scan((decay, b * drive[None, :]), 1, chain)
                out += tl.sum((decays * h[:, None] + offsets) * c, 0)
                last = tl.gather(offsets, tl.full([STATES, 1], STEPS - 1, tl.int32), 1)
                ends += (_decayed(rates[i] * covered, h) + tl.sum(last, 1),)
            states = ends
            out = tl.where(live, out * gate_of(s.z, row, channel, t, live), 0)
            add_share(series(y, row, channel, t), out, t < steps, first_state)
            tile += 1
        if last_state is not None:
            for i in tl.static_range(BLOCKS):
                to = last_state + (row * s.dim + channel) * s.states + numbers[i]
                tl.store(to, states[i], numbers[i] < s.states)
        first_state += BLOCKS * STATES
        tl.debug_barrier()


def selective_scan(s: Scan, y: Tensor, last_state: Tensor) -> None:
    (batch, dim, length), inputs = s.u.shape, inputs_of(s)
    ways = min(_ENOUGH_PROGRAMS // max(batch * dim, 1), s.segments // 4)
    tiles = triton.cdiv(s.segments, ways) if ways >= 8 else s.segments
    segments, steps = triton.cdiv(s.segments, tiles), block_size(length, CHUNK, 16)
    if segments > 1:
        starts = find_edges(s, inputs, (segments, tiles, steps), None, s.initial_state, last_state)
    else:
        starts = strided(None if s.initial_state is None else s.initial_state.mT[:, None])
    states = block_size(s.A.shape[1], _STATES)
    launch(
        _forward,
        batch * segments * dim,
        *(inputs, segments, tiles, starts, strided(s.checkpoints), timed(y)),
        last_state if segments == 1 else None,
        BLOCKS=min(triton.cdiv(s.A.shape[1], states), _BLOCKS),
        STATES=states,
        STEPS=steps,
        num_warps=_WARPS,
    )
