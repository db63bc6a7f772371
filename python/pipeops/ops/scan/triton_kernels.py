"""The scan in Triton, in the three steps of csrc/scan/scan_cuda.cu: measure, carry, scan.

A program takes one chunk of some channels that share B and C. It loads a tile of those once, and
for each channel scans a (states, steps) tile in parallel along time.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from pipeops.ops._triton import block_size, launch, program
from pipeops.ops.scan.division import CHUNK, Gradients, Scan


class _Strided(NamedTuple):
    data: Any
    stride: tuple[int, ...]


@triton.jit
def _chain(
    decay_1: tl.tensor, offset_1: tl.tensor, decay_2: tl.tensor, offset_2: tl.tensor
) -> tl.tensor:
    return decay_1 * decay_2, decay_2 * offset_1 + offset_2


@triton.jit
def _chain_slowly(
    exponent_1: tl.tensor, offset_1: tl.tensor, exponent_2: tl.tensor, offset_2: tl.tensor
) -> tl.tensor:
    """Adds exponents, since a product of many decays near 1 would gather their rounding."""
    return exponent_1 + exponent_2, tl.exp(exponent_2) * offset_1 + offset_2


@triton.jit
def _series(tensor: tl.tensor, row: tl.tensor, channel: tl.tensor, t: tl.tensor) -> tl.tensor:
    return tensor.data + row * tensor.stride[0] + channel * tensor.stride[1] + t * tensor.stride[2]


@triton.jit
def _of_channel(tensor: tl.tensor, channel: tl.tensor) -> tl.tensor:
    value = 0.0
    if tensor.data is not None:
        value = tl.load(tensor.data + channel * tensor.stride[0])
    return value


@triton.jit
def _place(sizes: tl.tensor, lengths: tl.tensor, STEPS: tl.constexpr) -> tl.tensor:
    """This program's row, chunk, part, channels [first, end), steps, and the row's length."""
    dim, _, steps, chunks, shared, part_channels = sizes
    in_run = tl.cdiv(shared, part_channels)
    row, chunk, part = program(chunks, dim // shared * in_run)
    run_end = (part // in_run + 1) * shared
    first = run_end - shared + part % in_run * part_channels
    length = row * 0 + steps
    if lengths.data is not None:
        length = tl.minimum(tl.load(lengths.data + row * lengths.stride[0]), length)
    return (
        row,
        chunk,
        part,
        first,
        tl.minimum(first + part_channels, run_end),
        chunk * STEPS + tl.arange(0, STEPS),
        length,
    )


@triton.jit
def _step_sizes(
    delta: tl.tensor,
    bias: tl.tensor,
    row: tl.tensor,
    channel: tl.tensor,
    t: tl.tensor,
    live: tl.tensor,
    SOFTPLUS: tl.constexpr,
) -> tl.tensor:
    """dt, which is 0 where not live, and what went into softplus."""
    raw = tl.load(_series(delta, row, channel, t), live, 0) + _of_channel(bias, channel)
    dt = raw
    if SOFTPLUS:
        # log(1 + e) times e / ((1 + e) - 1) undoes the rounding of 1 + e.
        small = tl.exp(-tl.abs(raw))
        rounded = (1 + small) - 1
        dt = tl.where(raw < 0, 0, raw) + small * tl.where(
            rounded == 0, 1, tl.log(1 + small) / tl.where(rounded == 0, 1, rounded)
        )
    return tl.where(live, dt, 0), raw


@triton.jit
def _gate(
    z: tl.tensor, row: tl.tensor, channel: tl.tensor, t: tl.tensor, live: tl.tensor
) -> tl.tensor:
    gate = 1.0
    if z.data is not None:
        value = tl.load(_series(z, row, channel, t), live, 0)
        gate = value * tl.sigmoid(value)
    return gate


@triton.jit
def _shared_tile(
    tensor: tl.tensor,
    size: tl.tensor,
    row: tl.tensor,
    first: tl.tensor,
    n: tl.tensor,
    t: tl.tensor,
    mask: tl.tensor,
) -> tl.tensor:
    """B or C as (states, steps), where ``size`` channels form a group, or 0 if it is constant."""
    tile = 0.0
    if size is not None:
        start = tensor.data + row * tensor.stride[0] + first // size * tensor.stride[1]
        tile = tl.load(
            start + n[:, None] * tensor.stride[2] + t[None, :] * tensor.stride[3], mask, 0
        )
    return tile


@triton.jit
def _own_tile(
    shared: tl.tensor,
    tensor: tl.tensor,
    size: tl.tensor,
    channel: tl.tensor,
    n: tl.tensor,
    exists: tl.tensor,
) -> tl.tensor:
    if size is None:
        tile = tl.load(tensor.data + channel * tensor.stride[1] + n * tensor.stride[2], exists, 0)[
            :, None
        ]
    else:
        tile = shared
    return tile


@triton.jit
def _rates(A: tl.tensor, channel: tl.tensor, n: tl.tensor, exists: tl.tensor) -> tl.tensor:
    return tl.load(A.data + channel * A.stride[0] + n * A.stride[1], exists, 0)[:, None]


@triton.jit
def _edge(
    edges: tl.tensor, row: tl.tensor, index: tl.tensor, n: tl.tensor, channel: tl.tensor
) -> tl.tensor:
    return (
        edges.data + row * edges.stride[0] + index * edges.stride[1] + n * edges.stride[2] + channel
    )


@triton.jit
def _add(to: tl.tensor, value: tl.tensor, mask: tl.tensor, first_state: tl.tensor) -> None:
    """Each block of states adds its share."""
    tl.store(to, value + tl.load(to, mask & (first_state > 0), 0), mask)


@triton.jit
def _measure(
    source: tl.tensor,
    delta: tl.tensor,
    z: tl.tensor,
    A: tl.tensor,
    B: tl.tensor,
    B_size: tl.tensor,
    bias: tl.tensor,
    lengths: tl.tensor,
    sizes: tl.tensor,
    edges: tl.tensor,
    elapsed: tl.tensor,
    BACKWARD: tl.constexpr,
    SOFTPLUS: tl.constexpr,
    STATES: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """What a chunk gives from zero. Backward, ``source`` is y's gradient and ``B`` is C."""
    row, chunk, _, first, end, t, length = _place(sizes, lengths, STEPS)
    live = t < length
    first_state = row * 0
    while first_state < sizes[1]:
        n = first_state + tl.arange(0, STATES)
        exists = n < sizes[1]
        shared = _shared_tile(B, B_size, row, first, n, t, exists[:, None] & live[None, :])
        channel = first
        while channel < end:
            dt, _raw = _step_sizes(delta, bias, row, channel, t, live, SOFTPLUS)
            given = tl.load(_series(source, row, channel, t), live, 0)
            if BACKWARD:
                given *= _gate(z, row, channel, t, live)
                wait = tl.cumsum(dt, 0)
            else:
                given *= dt
                later, _raw = _step_sizes(
                    delta,
                    bias,
                    row,
                    channel,
                    t + 1,
                    (t + 1 < length) & (tl.arange(0, STEPS) < STEPS - 1),
                    SOFTPLUS,
                )
                wait = tl.cumsum(later, 0, reverse=True)
            terms = (
                tl.exp(_rates(A, channel, n, exists) * wait[None, :])
                * _own_tile(shared, B, B_size, channel, n, exists)
                * given[None, :]
            )
            tl.store(_edge(edges, row, chunk + 1 - BACKWARD, n, channel), tl.sum(terms, 1), exists)
            tl.store(elapsed + (row * sizes[3] + chunk) * sizes[0] + channel, tl.sum(dt, 0))
            channel += 1
        first_state += STATES


@triton.jit
def _carry(
    A: tl.tensor,
    start: tl.tensor,
    edges: tl.tensor,
    elapsed: tl.tensor,
    finish: tl.tensor,
    sizes: tl.tensor,
    BACKWARD: tl.constexpr,
    CHUNKS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    dim, states, chunks = sizes[0], sizes[1], sizes[3]
    row, n, strip = program(states, tl.cdiv(dim, CHANNELS))
    channel = strip * CHANNELS + tl.arange(0, CHANNELS)
    exists = channel < dim
    rates = tl.load(A.data + channel * A.stride[0] + n * A.stride[1], exists, 0)
    h = tl.zeros([CHANNELS], rates.dtype)
    if start.data is not None:
        h = tl.load(_series(start, row, channel, n), exists, 0)
    tl.store(_edge(edges, row, (row * 0 + chunks) * BACKWARD, n, channel), h, exists)
    done = row * 0
    while done < chunks:
        i = done + tl.arange(0, CHUNKS)[:, None]
        mask = (i < chunks) & exists[None, :]
        if BACKWARD:
            i = chunks - 1 - i
        exponent = rates[None, :] * tl.load(
            elapsed + (row * chunks + i) * dim + channel[None, :], mask, 0
        )
        at = _edge(edges, row, i + 1 - BACKWARD, n, channel[None, :])
        exponent, offset = tl.associative_scan((exponent, tl.load(at, mask, 0)), 0, _chain_slowly)
        values = tl.exp(exponent) * h[None, :] + offset
        tl.debug_barrier()  # every warp must have read what is now overwritten
        tl.store(at, values, mask)
        h = tl.sum(tl.where(tl.arange(0, CHUNKS)[:, None] == CHUNKS - 1, values, 0), 0)
        done += CHUNKS
    tl.store(finish + (row * dim + channel) * states + n, h, exists)


@triton.jit
def _states(decay: tl.tensor, drive: tl.tensor, start: tl.tensor) -> tl.tensor:
    decays, offsets = tl.associative_scan((decay, drive), 1, _chain)
    return decays * start[:, None] + offsets


@triton.jit
def _forward(
    u: tl.tensor,
    delta: tl.tensor,
    z: tl.tensor,
    A: tl.tensor,
    B: tl.tensor,
    B_size: tl.tensor,
    C: tl.tensor,
    C_size: tl.tensor,
    D: tl.tensor,
    bias: tl.tensor,
    lengths: tl.tensor,
    sizes: tl.tensor,
    states: tl.tensor,
    y: tl.tensor,
    SOFTPLUS: tl.constexpr,
    STATES: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    row, chunk, _, first, end, t, length = _place(sizes, lengths, STEPS)
    live = t < length
    first_state = row * 0
    while first_state < sizes[1]:
        n = first_state + tl.arange(0, STATES)
        exists = n < sizes[1]
        shared_B = _shared_tile(B, B_size, row, first, n, t, exists[:, None] & live[None, :])
        shared_C = _shared_tile(C, C_size, row, first, n, t, exists[:, None] & live[None, :])
        channel = first
        while channel < end:
            dt, _raw = _step_sizes(delta, bias, row, channel, t, live, SOFTPLUS)
            given = tl.load(_series(u, row, channel, t), live, 0)
            drive = _own_tile(shared_B, B, B_size, channel, n, exists) * (dt * given)[None, :]
            h = _states(
                tl.exp(_rates(A, channel, n, exists) * dt[None, :]),
                drive,
                tl.load(_edge(states, row, chunk, n, channel), exists, 0),
            )
            out = tl.sum(h * _own_tile(shared_C, C, C_size, channel, n, exists), 0)
            out += tl.where(first_state == 0, _of_channel(D, channel) * given, 0)
            _add(
                _series(y, row, channel, t),
                tl.where(live, out * _gate(z, row, channel, t, live), 0),
                t < sizes[2],
                first_state,
            )
            channel += 1
        first_state += STATES
        tl.debug_barrier()


@triton.jit
def _backward(
    u: tl.tensor,
    delta: tl.tensor,
    z: tl.tensor,
    A: tl.tensor,
    B: tl.tensor,
    B_size: tl.tensor,
    C: tl.tensor,
    C_size: tl.tensor,
    D: tl.tensor,
    bias: tl.tensor,
    lengths: tl.tensor,
    sizes: tl.tensor,
    states: tl.tensor,
    adjoints: tl.tensor,
    grad_y: tl.tensor,
    grad_u: tl.tensor,
    grad_delta: tl.tensor,
    grad_z: tl.tensor,
    varying: tl.tensor,
    per_state: tl.tensor,
    per_channel: tl.tensor,
    SOFTPLUS: tl.constexpr,
    STATES: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    dim, count, steps, chunks = sizes[0], sizes[1], sizes[2], sizes[3]
    row, chunk, part, first, end, t, length = _place(sizes, lengths, STEPS)
    live, place = t < length, tl.arange(0, STEPS)
    first_state = row * 0
    while first_state < count:
        n = first_state + tl.arange(0, STATES)
        exists = n < count
        mask = exists[:, None] & live[None, :]
        shared_B = _shared_tile(B, B_size, row, first, n, t, mask)
        shared_C = _shared_tile(C, C_size, row, first, n, t, mask)
        grad_B = tl.zeros([STATES, STEPS], per_state.dtype.element_ty)
        grad_C = grad_B
        channel = first
        while channel < end:
            rates = _rates(A, channel, n, exists)
            b = _own_tile(shared_B, B, B_size, channel, n, exists)
            c = _own_tile(shared_C, C, C_size, channel, n, exists)
            dt, raw = _step_sizes(delta, bias, row, channel, t, live, SOFTPLUS)
            later, _raw = _step_sizes(
                delta, bias, row, channel, t + 1, (t + 1 < length) & (place < STEPS - 1), SOFTPLUS
            )
            given = tl.load(_series(u, row, channel, t), live, 0)
            outer = tl.load(_series(grad_y, row, channel, t), live, 0)
            inner = outer * _gate(z, row, channel, t, live)
            skip = tl.where(first_state == 0, _of_channel(D, channel), 0)

            decay = tl.exp(rates * dt[None, :])
            start = tl.load(_edge(states, row, chunk, n, channel), exists, 0)
            h = _states(decay, b * (dt * given)[None, :], start)
            before = tl.where(
                place[None, :] == 0,
                start[:, None],
                tl.gather(h, tl.broadcast_to(tl.maximum(place - 1, 0)[None, :], STATES, STEPS), 1),
            )
            decays, g = tl.associative_scan(
                (tl.exp(rates * later[None, :]), c * inner[None, :]), 1, _chain, reverse=True
            )
            g += decays * tl.load(_edge(adjoints, row, chunk + 1, n, channel), exists, 0)[:, None]

            grad_exponent, grad_drive = g * decay * before, tl.sum(g * b, 0)
            grad_dt = tl.where(live, tl.sum(grad_exponent * rates, 0) + grad_drive * given, 0)
            if SOFTPLUS:
                grad_dt *= tl.sigmoid(raw)
            _add(_series(grad_delta, row, channel, t), grad_dt, t < steps, first_state)
            _add(
                _series(grad_u, row, channel, t),
                tl.where(live, grad_drive * dt + skip * inner, 0),
                t < steps,
                first_state,
            )
            if z.data is not None:
                gate = tl.load(_series(z, row, channel, t), live, 0)
                slope = tl.sigmoid(gate) * (1 + gate * (1 - tl.sigmoid(gate)))
                _add(
                    _series(grad_z, row, channel, t),
                    tl.where(live, outer * slope * (tl.sum(h * c, 0) + skip * given), 0),
                    t < steps,
                    first_state,
                )
            sums = per_channel + (row * chunks + chunk) * 2 * dim + channel
            tl.store(sums, tl.sum(inner * given, 0))
            _add(sums + dim, tl.sum(grad_dt, 0), channel >= 0, first_state)
            sums = per_state + ((row * chunks + chunk) * 3 * dim + channel) * count + n
            tl.store(sums, tl.sum(grad_exponent * dt[None, :], 1), exists)
            if B_size is None:
                tl.store(
                    sums + (row * 0 + dim) * count, tl.sum(g * (dt * given)[None, :], 1), exists
                )
            else:
                grad_B += g * (dt * given)[None, :]
            if C_size is None:
                tl.store(sums + (row * 0 + dim) * count * 2, tl.sum(h * inner[None, :], 1), exists)
            else:
                grad_C += h * inner[None, :]
            channel += 1
        to = (
            varying.data
            + row * varying.stride[0]
            + part * varying.stride[1]
            + n[:, None] * varying.stride[2]
            + t[None, :]
        )
        if B_size is not None:
            tl.store(to, grad_B, mask)
        if C_size is not None:
            tl.store(to + steps, grad_C, mask)
        first_state += STATES
        tl.debug_barrier()


def _strided(tensor: Tensor | None) -> _Strided:
    return _Strided(None, (0,)) if tensor is None else _Strided(tensor, tensor.stride())


def _coefficients(s: Scan, name: str) -> tuple[_Strided, int | None]:
    tensor = getattr(s, name)
    return _strided(tensor), s.u.shape[1] // tensor.shape[1] if getattr(
        s, f"{name}_varies"
    ) else None


def _sizes(s: Scan) -> tuple[int, ...]:
    return *s.A.shape, s.u.shape[2], s.segments, s.shared, s.part_channels


def _over_chunks(kernel: Any, s: Scan, *arguments: Any, **constants: Any) -> None:
    most = 8 if kernel is _backward else 16  # more would spill registers
    tile = {"STATES": block_size(s.A.shape[1], most), "STEPS": block_size(s.u.shape[2], CHUNK, 16)}
    launch(
        kernel,
        len(s.u) * s.segments * s.parts,
        *arguments,
        SOFTPLUS=s.softplus,
        **tile,
        **constants,
        num_warps=8,
    )


def _find_edges(
    s: Scan, grad_y: Tensor | None, start: Tensor | None, edges: Tensor | None, finish: Tensor
) -> _Strided:
    """The states between the chunks or, given ``grad_y``, the adjoints."""
    (batch, dim, _), states, backward = s.u.shape, s.A.shape[1], int(grad_y is not None)
    found = _strided(s.u.new_empty(batch, s.segments + 1, states, dim) if edges is None else edges)
    elapsed = s.u.new_empty(batch, s.segments, dim)
    inputs = map(_strided, (s.u if grad_y is None else grad_y, s.delta, s.z, s.A))
    rest = (
        *_coefficients(s, "C" if backward else "B"),
        _strided(s.delta_bias),
        _strided(s.lengths),
        _sizes(s),
    )
    _over_chunks(_measure, s, *inputs, *rest, found, elapsed, BACKWARD=backward)
    channels = block_size(dim, 16)
    launch(
        _carry,
        batch * states * triton.cdiv(dim, channels),
        _strided(s.A),
        _strided(start),
        found,
        elapsed,
        finish,
        _sizes(s),
        BACKWARD=backward,
        CHUNKS=block_size(s.segments, 64, 2),
        CHANNELS=channels,
    )
    return found


def _inputs(s: Scan) -> tuple[Any, ...]:
    return (
        *map(_strided, (s.u, s.delta, s.z, s.A)),
        *_coefficients(s, "B"),
        *_coefficients(s, "C"),
        *map(_strided, (s.D, s.delta_bias, s.lengths)),
        _sizes(s),
    )


def selective_scan(s: Scan, y: Tensor, last_state: Tensor) -> None:
    states = _find_edges(s, None, s.initial_state, s.checkpoints, last_state)
    _over_chunks(_forward, s, *_inputs(s), states, _strided(y))


def selective_scan_backward(s: Scan, grads: Gradients) -> None:
    adjoints = _find_edges(s, grads.y, grads.last_state, None, grads.initial_state)
    series = map(_strided, (grads.y, grads.u, grads.delta, grads.z, grads.varying))
    _over_chunks(
        _backward,
        s,
        *_inputs(s),
        _strided(s.checkpoints),
        adjoints,
        *series,
        grads.per_state,
        grads.per_channel,
    )
