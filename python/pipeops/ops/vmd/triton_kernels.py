"""The sweeps in Triton.

One program runs all of a signal's sweeps, with the residual in registers and the modes in L2. A
longer signal is cut into tiles, with two launches for each sweep. Neither path waits for the host.
"""

import math

import torch
import triton
import triton.language as tl

from pipeops.ops._gpu import constants
from pipeops.ops._triton import block_size, launch, program
from pipeops.ops.vmd.kernel import Sweeps

_LONGEST_RESIDENT, _TILE = 8192, 2048


@triton.jit
def _sweep(
    residual: tl.tensor,
    half_dual: tl.tensor,
    modes: tl.tensor,
    centres: tl.tensor,
    numbers: tl.tensor,
    origin: tl.tensor,
    length: tl.tensor,
    count: tl.tensor,
    started: tl.tensor,
    BINS: tl.constexpr,
    MODES: tl.constexpr,
) -> tl.tensor:
    """One sweep of a tile. The sums are for each mode, in float64, with the moment in bins."""
    slope, half_tau = tl.load(numbers), tl.load(numbers + 1).to(residual.dtype)
    place, slots = tl.arange(0, BINS), tl.arange(0, MODES)
    live = origin + place < length
    power = tl.zeros([MODES], tl.float64)
    moment, change = power, power
    k = origin * 0
    while k < count:
        # Bins count from the one nearest the centre, which float32 can do finely at any length.
        centre = tl.sum(tl.where(slots == k, centres, 0), 0) * 2 * length - origin
        nearest = tl.floor(tl.where(centre > 0, tl.minimum(centre, BINS), 0))
        relative = place.to(residual.dtype) - nearest.to(residual.dtype)
        distance = relative * slope.to(residual.dtype) + (slope * (nearest - centre)).to(
            residual.dtype
        )
        at = modes + k * length + origin + place
        old = tl.load(at, live & started, 0)
        mode = (residual + old) / (distance * distance + 1)
        tl.store(at, mode, live)
        residual -= mode - old
        energy = tl.sum(mode * mode, 0).to(tl.float64)
        power = tl.where(slots == k, energy, power)
        moment = tl.where(
            slots == k, tl.sum(mode * mode * relative, 0) + (origin + nearest) * energy, moment
        )
        change = tl.where(slots == k, tl.sum((mode - old) * (mode - old), 0).to(tl.float64), change)
        k += 1
    step = -half_tau * (residual + half_dual)
    return residual - step, half_dual + step, power, moment, change


@triton.jit
def _judge(
    centres: tl.tensor,
    power: tl.tensor,
    moment: tl.tensor,
    change: tl.tensor,
    numbers: tl.tensor,
    length: tl.tensor,
    PIN: tl.constexpr,
    MODES: tl.constexpr,
) -> tl.tensor:
    """The next centres, whether the signal has converged, and whether it stops."""
    moves = (power != 0) & (tl.arange(0, MODES) >= PIN)
    centres = tl.where(moves, moment / tl.where(moves, power, 1) / 2 / length, centres)
    tolerance = tl.load(numbers + 2)
    converged = (tolerance >= 0) & (tl.sum(tl.where(change <= tolerance * power, 0, 1), 0) == 0)
    return centres, converged, converged | (tl.sum(tl.where(change != change, 1, 0), 0) > 0)


@triton.jit
def _resident(
    spectrum: tl.tensor,
    modes: tl.tensor,
    all_centres: tl.tensor,
    outcomes: tl.tensor,
    numbers: tl.tensor,
    length: tl.tensor,
    count: tl.tensor,
    most: tl.tensor,
    PIN: tl.constexpr,
    BINS: tl.constexpr,
    MODES: tl.constexpr,
) -> None:
    signal = tl.program_id(0).to(tl.int64)
    place, slots = tl.arange(0, BINS), tl.arange(0, MODES)
    residual = tl.load(spectrum + signal * length + place, place < length, 0)
    half_dual = tl.zeros([BINS], residual.dtype)
    centres = tl.load(all_centres + signal * count + slots, slots < count, 0)
    sweeps, converged, stop = signal * 0, signal < 0, signal < 0
    while (sweeps < most) & ~stop:
        residual, half_dual, power, moment, change = _sweep(
            residual,
            half_dual,
            modes + signal * count * length,
            centres,
            numbers,
            signal * 0,
            length,
            count,
            sweeps > 0,
            BINS,
            MODES,
        )
        centres, converged, stop = _judge(
            centres, power, moment, change, numbers, length, PIN, MODES
        )
        sweeps += 1
        tl.debug_barrier()
    tl.store(all_centres + signal * count + slots, centres, slots < count)
    tl.store(outcomes + 2 * signal, sweeps)
    tl.store(outcomes + 2 * signal + 1, converged.to(tl.int64))


@triton.jit
def _sweep_tiles(
    residuals: tl.tensor,
    half_duals: tl.tensor,
    modes: tl.tensor,
    all_centres: tl.tensor,
    outcomes: tl.tensor,
    stopped: tl.tensor,
    sums: tl.tensor,
    numbers: tl.tensor,
    length: tl.tensor,
    count: tl.tensor,
    tiles: tl.tensor,
    BINS: tl.constexpr,
    MODES: tl.constexpr,
) -> None:
    signal, _, tile = program(1, tiles)
    if tl.load(stopped + signal) == 0:
        bins, slots = tile * BINS + tl.arange(0, BINS), tl.arange(0, MODES)
        at, live = signal * length + bins, bins < length
        half_dual = tl.zeros([BINS], residuals.dtype.element_ty)
        if half_duals is not None:
            half_dual = tl.load(half_duals + at, live, 0)
        centres = tl.load(all_centres + signal * count + slots, slots < count, 0)
        residual, half_dual, power, moment, change = _sweep(
            tl.load(residuals + at, live, 0),
            half_dual,
            modes + signal * count * length,
            centres,
            numbers,
            tile * BINS,
            length,
            count,
            tl.load(outcomes + 2 * signal) > 0,
            BINS,
            MODES,
        )
        tl.store(residuals + at, residual, live)
        if half_duals is not None:
            tl.store(half_duals + at, half_dual, live)
        to = sums + (signal * tiles + tile) * 3 * MODES + slots
        tl.store(to, power)
        tl.store(to + MODES, moment)
        tl.store(to + 2 * MODES, change)


@triton.jit
def _conclude(
    all_centres: tl.tensor,
    outcomes: tl.tensor,
    stopped: tl.tensor,
    sums: tl.tensor,
    numbers: tl.tensor,
    length: tl.tensor,
    count: tl.tensor,
    tiles: tl.tensor,
    PIN: tl.constexpr,
    TILES: tl.constexpr,
    MODES: tl.constexpr,
) -> None:
    signal = tl.program_id(0).to(tl.int64)
    if tl.load(stopped + signal) == 0:
        slots = tl.arange(0, MODES)
        power = tl.zeros([MODES], tl.float64)
        moment, change = power, power
        done = signal * 0
        while done < tiles:
            tile = done + tl.arange(0, TILES)[:, None]
            at = sums + (signal * tiles + tile) * 3 * MODES + slots[None, :]
            power += tl.sum(tl.load(at, tile < tiles, 0), 0)
            moment += tl.sum(tl.load(at + MODES, tile < tiles, 0), 0)
            change += tl.sum(tl.load(at + 2 * MODES, tile < tiles, 0), 0)
            done += TILES
        centres, sweeps = (
            tl.load(all_centres + signal * count + slots, slots < count, 0),
            tl.load(outcomes + 2 * signal),
        )
        centres, converged, stop = _judge(
            centres, power, moment, change, numbers, length, PIN, MODES
        )
        tl.debug_barrier()
        tl.store(all_centres + signal * count + slots, centres, slots < count)
        tl.store(outcomes + 2 * signal, sweeps + 1)
        tl.store(outcomes + 2 * signal + 1, converged.to(tl.int64))
        tl.store(stopped + signal, stop.to(tl.int32))


def vmd_sweeps(s: Sweeps) -> None:
    signals, count, length = s.modes.shape
    numbers = constants(s.modes.device, math.sqrt(s.alpha) / (2 * length), s.tau / 2, s.relative)
    pin, slots = int(s.pin_first), block_size(count, count * 2, 2)
    if length <= _LONGEST_RESIDENT:
        bins = block_size(length, _LONGEST_RESIDENT, 32)
        launch(
            _resident,
            signals,
            s.spectrum,
            s.modes,
            s.centres,
            s.outcomes,
            numbers,
            length,
            count,
            s.max_sweeps,
            PIN=pin,
            BINS=bins,
            MODES=slots,
            num_warps=block_size(bins // 256, 16),
        )
        return
    tiles = triton.cdiv(length, _TILE)
    tensors = s.spectrum.clone(), torch.zeros_like(s.spectrum) if s.tau else None, s.modes
    stopped, sums = (
        s.outcomes.new_zeros(signals, dtype=torch.int32),
        s.centres.new_empty(signals, tiles, 3, slots),
    )
    shared = s.centres, s.outcomes.zero_(), stopped, sums, numbers, length, count, tiles
    for _ in range(s.max_sweeps):
        launch(
            _sweep_tiles, signals * tiles, *tensors, *shared, BINS=_TILE, MODES=slots, num_warps=8
        )
        launch(
            _conclude,
            signals,
            *shared,
            PIN=pin,
            TILES=block_size(tiles, max(1024 // slots, 1)),
            MODES=slots,
        )
