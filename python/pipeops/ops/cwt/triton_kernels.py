"""The transforms in Triton, around ``torch.fft``. A plan for it has one block in each group.

Filters go a slice at a time, so that no more than a bounded piece of the transform exists at once.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from pipeops.ops._triton import block_size, launch, program
from pipeops.ops.cwt.plan import Bank, Plan
from pipeops.ops.cwt.pooling import EDGE_REACH

_VALUES_AT_ONCE = 1 << 24
_BLOCK = 1024


@triton.jit
def _response(filter: tl.tensor, coefficients: tl.tensor, i: tl.tensor) -> tl.tensor:
    bins = tl.load(filter + 2)
    at = coefficients + tl.load(filter + 3) + i
    return tl.load(at, i < bins, 0), tl.load(at + bins, i < bins, 0)


@triton.jit
def _load_pairs(pairs: tl.tensor, index: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.split(tl.load(pairs + 2 * index[:, None] + tl.arange(0, 2), mask[:, None], 0))


@triton.jit
def _store_pairs(pairs: tl.tensor, index: tl.tensor, re: tl.tensor, im: tl.tensor) -> None:
    tl.store(pairs + 2 * index[:, None] + tl.arange(0, 2), tl.join(re, im))


@triton.jit
def _product(
    spectrum: tl.tensor,
    filters: tl.tensor,
    coefficients: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    points: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Each filter's band of the spectrum, aliased onto ``points`` bins."""
    signal, f, tile = program(count, points // BLOCK)
    filter = filters + 6 * f
    first, bins = tl.load(filter + 1), tl.load(filter + 2)
    k = tile * BLOCK + tl.arange(0, BLOCK)
    i = (k - first) & (points - 1)
    re = tl.zeros([BLOCK], out.dtype.element_ty)
    im = re
    while bins > 0:
        a, b = _load_pairs(
            spectrum, signal * size + ((first + i) & (size - 1)), i < tl.load(filter + 2)
        )
        c, d = _response(filter, coefficients, i)
        re += a * c - b * d
        im += a * d + b * c
        i += points
        bins -= points
    _store_pairs(out, (signal * count + f) * points + k, re, im)


@triton.jit
def _add_adjoint(
    total: tl.tensor,
    filters: tl.tensor,
    coefficients: tl.tensor,
    grads: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    points: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    signal, _, tile = program(1, size // BLOCK)
    k = tile * BLOCK + tl.arange(0, BLOCK)
    re, im = _load_pairs(total, signal * size + k, k >= 0)
    f = signal * 0
    while f < count:
        filter = filters + 6 * f
        bins = tl.load(filter + 2)
        i = (k - tl.load(filter + 1)) & (size - 1)
        a, b = _load_pairs(grads, (signal * count + f) * points + (k & (points - 1)), i < bins)
        while bins > 0:  # a band that was widened to whole vectors can lap the circle
            c, d = _response(filter, coefficients, i)
            re += a * c + b * d
            im += b * c - a * d
            i += size
            bins -= size
        f += 1
    _store_pairs(total, signal * size + k, re, im)


@triton.jit
def _boundary(
    column: tl.tensor, start: tl.tensor, length: tl.tensor, width: tl.tensor, halvings: tl.tensor
) -> tl.tensor:
    """The first low-rate sample at or past a column's start, and by how much."""
    position = column * length // width - start
    sample = (position + (1 << halvings) - 1) >> halvings
    return sample, (sample << halvings) - position


@triton.jit
def _weight(
    j: tl.tensor,
    column: tl.tensor,
    edges: tl.tensor,
    start: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    halvings: tl.tensor,
    REACH: tl.constexpr,
) -> tl.tensor:
    """How much the power at low-rate sample j counts in a column's mean (csrc/cwt/pooling.h)."""
    left, left_phase = _boundary(column, start, length, width, halvings)
    right, right_phase = _boundary(column + 1, start, length, width, halvings)
    weight = tl.where((j >= left) & (j < right), 1 << halvings, 0).to(edges.dtype.element_ty)
    if REACH > 0:
        weight -= tl.load(
            edges + (2 * left_phase + 1) * REACH + j - left,
            (j >= left - REACH) & (j < left + REACH),
            0,
        )
        weight += tl.load(
            edges + (2 * right_phase + 1) * REACH + j - right,
            (j >= right - REACH) & (j < right + REACH),
            0,
        )
    return weight / ((column + 1) * length // width - column * length // width).to(weight.dtype)


@triton.jit
def _pool(
    samples: tl.tensor,
    filters: tl.tensor,
    coefficients: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    points: tl.tensor,
    start: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    halvings: tl.tensor,
    span: tl.tensor,
    REACH: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEPS: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    signal, f, tile = program(count, tl.cdiv(width, COLUMNS))
    edges = coefficients + tl.load(filters + 6 * f + 5)
    columns = tile * COLUMNS + tl.arange(0, COLUMNS)
    column = tl.minimum(columns, width - 1)[:, None]
    first, _ = _boundary(column, start, length, width, halvings)
    row = samples + 2 * (signal * count + f) * points
    total = tl.zeros([COLUMNS, STEPS], SUM)
    done = signal * 0
    while done < span:
        j = first - REACH + done + tl.arange(0, STEPS)[None, :]
        re, im = tl.load(row + 2 * j, j < points, 0), tl.load(row + 2 * j + 1, j < points, 0)
        total += (
            _weight(j, column, edges, start, length, width, halvings, REACH) * (re * re + im * im)
        ).to(SUM)
        done += STEPS
    mean = tl.sum(total, 1)
    to = out + (signal * rows + tl.load(filters + 6 * f)) * width + columns
    tl.store(to, tl.where(mean < 0, 0, mean), columns < width)


@triton.jit
def _spread(
    samples: tl.tensor,
    filters: tl.tensor,
    coefficients: tl.tensor,
    grad: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    points: tl.tensor,
    start: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    halvings: tl.tensor,
    near: tl.tensor,
    REACH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Turns each sample into its gradient, from the ``near`` columns that it can count towards."""
    signal, f, tile = program(count, points // BLOCK)
    edges = coefficients + tl.load(filters + 6 * f + 5)
    row = grad + (signal * rows + tl.load(filters + 6 * f)) * width
    j = tile * BLOCK + tl.arange(0, BLOCK)
    earliest = tl.minimum(tl.maximum(start + (j - REACH) * (1 << halvings), 0), length - 1)
    first = ((earliest + 1) * width - 1) // length
    total = tl.zeros([BLOCK], grad.dtype.element_ty)
    done = signal * 0
    while done < near:
        column = tl.minimum(first + done, width - 1)
        total += tl.load(row + column, first + done < width, 0) * _weight(
            j, column, edges, start, length, width, halvings, REACH
        )
        done += 1
    index = (signal * count + f) * points + j
    re, im = _load_pairs(samples, index, j >= 0)
    _store_pairs(samples, index, 2 * total * re, 2 * total * im)


class _Group(NamedTuple):
    size: int
    margin: int
    origin: int
    runs: list[tuple[int, int, int]]  # the first filter, the end and their decimation


class _Slice(NamedTuple):
    """Some filters of one group and decimation."""

    bank: Bank
    group: _Group
    filters: Tensor
    halvings: int

    @property
    def points(self) -> int:
        return self.group.size >> self.halvings

    def launch(
        self,
        kernel: Any,
        programs: int,
        first: Tensor,
        second: Tensor,
        *rest: Any,
        **constants: Any,
    ) -> None:
        first, second = (
            torch.view_as_real(each) if each.is_complex() else each for each in (first, second)
        )
        launch(
            kernel,
            programs,
            first,
            self.filters,
            self.bank.coefficients,
            second,
            len(self.filters),
            *rest,
            **constants,
        )

    def apply(self, spectrum: Tensor) -> Tensor:
        """``(signals, filters, points)``."""
        product = spectrum.new_empty(len(spectrum), len(self.filters), self.points)
        block = min(self.points, _BLOCK)
        self.launch(
            _product,
            product.numel() // block,
            spectrum,
            product,
            self.group.size,
            self.points,
            BLOCK=block,
        )
        return torch.fft.ifft(product, norm="forward")

    def add_adjoint(self, grad: Tensor, total: Tensor) -> None:
        block = min(self.group.size, _BLOCK)
        self.launch(
            _add_adjoint,
            total.numel() // block,
            total,
            torch.fft.fft(grad),
            self.group.size,
            self.points,
            BLOCK=block,
        )

    def columns(self, samples: Tensor, hop: int, count: int) -> Tensor:
        return samples[..., self.group.margin >> self.halvings :: hop >> self.halvings][..., :count]

    def pooling(self, image: Tensor, length: int) -> tuple[tuple[int, ...], int]:
        """The arguments that both pooling kernels take, and an edge's reach."""
        shared = (
            image.shape[1],
            self.points,
            self.group.origin - self.group.margin,
            length,
            image.shape[2],
            self.halvings,
        )
        return shared, EDGE_REACH[image.dtype] if self.halvings else 0


class _Block:
    """One group's block of some of the signals."""

    def __init__(self, bank: Bank, group: _Group, signals: slice, like: Tensor):
        self.bank, self.group, self.signals = bank, group, signals
        self.count, self.length = like[signals].shape
        self.lead = group.margin - group.origin

    def _reflected(self, device: torch.device) -> Tensor:
        period = max(2 * self.length - 2, 1)
        positions = torch.arange(-self.lead, self.group.size - self.lead, device=device) % period
        return torch.minimum(positions, period - positions)

    def spectrum(self, x: Tensor) -> Tensor:
        if self.bank.reflect:
            padded = x[self.signals, self._reflected(x.device)]
        else:
            padded = torch.nn.functional.pad(x[self.signals], (self.lead, 0))
        return torch.fft.fft(padded, self.group.size).contiguous()

    def slices(self) -> Iterator[_Slice]:
        for first, end, halvings in self.group.runs:
            step = max(_VALUES_AT_ONCE // (self.count * (self.group.size >> halvings)), 1)
            for filters in self.bank.filters[first:end].split(step):
                yield _Slice(self.bank, self.group, filters, halvings)

    def new_gradient(self, grad_x: Tensor) -> Tensor:
        return grad_x.new_zeros(self.count, self.group.size, dtype=grad_x.dtype.to_complex())

    def add_gradient(self, total: Tensor, grad_x: Tensor) -> None:
        padded = torch.fft.ifft(total, norm="forward").real
        if self.bank.reflect:
            grad_x[self.signals].index_add_(1, self._reflected(grad_x.device), padded)
        else:
            grad_x[self.signals] += padded[:, self.lead : self.lead + self.length]


def _blocks(plan: Plan, like: Tensor) -> Iterator[_Block]:
    for size, _, margin, origin, _, first, end, *_ in plan.bank.groups.tolist():
        runs = []
        for halvings, members in groupby(range(first, end), plan.decimations.__getitem__):
            numbers = list(members)
            runs.append((numbers[0], numbers[-1] + 1, halvings))
        group = _Group(size, margin, origin, runs)
        step = max(_VALUES_AT_ONCE // group.size, 1)
        for first in range(0, len(like), step):
            yield _Block(plan.bank, group, slice(first, first + step), like)


def filter_bank(plan: Plan, x: Tensor, hop: int, out: Tensor) -> None:
    for block in _blocks(plan, x):
        spectrum = block.spectrum(x)
        for part in block.slices():
            out[block.signals].index_copy_(
                1, part.filters[:, 0], part.columns(part.apply(spectrum), hop, out.shape[2])
            )


def filter_bank_backward(plan: Plan, grad_out: Tensor, hop: int, grad_x: Tensor) -> None:
    grad_x.zero_()
    for block in _blocks(plan, grad_x):
        total = block.new_gradient(grad_x)
        for part in block.slices():
            grad = total.new_zeros(block.count, len(part.filters), part.points)
            part.columns(grad, hop, grad_out.shape[2]).copy_(
                grad_out[block.signals].index_select(1, part.filters[:, 0])
            )
            part.add_adjoint(grad, total)
        block.add_gradient(total, grad_x)


def scalogram(plan: Plan, x: Tensor, out: Tensor) -> None:
    length, width = x.shape[1], out.shape[2]
    for block in _blocks(plan, x):
        spectrum = block.spectrum(x)
        for part in block.slices():
            shared, reach = part.pooling(out, length)
            span = (length // width >> part.halvings) + 1 + 2 * reach
            columns = block_size(width, _BLOCK // block_size(span, 64))
            part.launch(
                _pool,
                block.count * len(part.filters) * triton.cdiv(width, columns),
                part.apply(spectrum),
                out[block.signals],
                *shared,
                span,
                REACH=reach,
                COLUMNS=columns,
                STEPS=block_size(span, _BLOCK // columns),
                SUM=tl.float64 if x.dtype == torch.float64 or span > 4096 else tl.float32,
            )


def scalogram_backward(plan: Plan, x: Tensor, grad_out: Tensor, grad_x: Tensor) -> None:
    length, width = x.shape[1], grad_out.shape[2]
    grad_x.zero_()
    for block in _blocks(plan, x):
        spectrum, total = block.spectrum(x), block.new_gradient(grad_x)
        for part in block.slices():
            samples = part.apply(spectrum)
            shared, reach = part.pooling(grad_out, length)
            near = min(triton.cdiv(2 * reach << part.halvings, length // width) + 1, width)
            size = min(part.points, _BLOCK // 2)
            part.launch(
                _spread,
                samples.numel() // size,
                samples,
                grad_out[block.signals],
                *shared,
                near,
                REACH=reach,
                BLOCK=size,
            )
            part.add_adjoint(samples, total)
        block.add_gradient(total, grad_x)
