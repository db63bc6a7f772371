"""The GPU workloads: our call, its rivals, and the least that the work can cost."""

import importlib.util
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

import pipeops
from harness import floor
from rivals import cwt, deform


@dataclass
class Row:
    """One piece of work on the GPU.

    Attributes:
        call: Our function of the inputs.
        rivals: For each rival's name, a function that sets it up and returns its call.
        moved_bytes: The least that the work must read and write. With `flops` and
            `exponentials`, it gives the floor.
        speed_up: The least ratio against each rival.
        batched: The positions of the inputs whose first axis is the batch.
        checked_length: How much of the start of a causal call is checked.
        stronger_rival: A rival that is thought stronger than those that run.
    """

    name: str
    call: Callable
    inputs: list
    rivals: dict
    moved_bytes: float
    flops: float = 0
    exponentials: float = 0
    speed_up: dict = field(default_factory=dict)
    most_of_floor: float | None = None
    batched: tuple = (0,)
    checked_length: int | None = None
    tolerance: float = 1e-5
    stronger_rival: str | None = None

    def rival(self, name):
        with self.inputs[0].device:
            return self.rivals[name]()


def _with_backward(call, *inputs):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    y = call(*leaves)
    return y.detach(), *torch.autograd.grad(y, leaves, y.detach())


def _wavelets(batch, length, count, width):
    x, hertz = torch.randn(batch, length), np.geomspace(100, 20_000, count).tolist()
    outputs, shape = x.numel() * count, f"{batch} x {length:,} x {count}"

    def transform(then=lambda call: call):
        return partial(then(cwt.torch_fft(x, hertz, 48_000)), x)

    call = partial(pipeops.cwt, frequencies=hertz, sample_rate=48_000)
    yield Row(
        f"cwt, {shape}",
        call,
        [x],
        {"torch.fft": transform},
        8 * outputs,
        floor.transform_flops(outputs),
        speed_up={"torch.fft": 2},
    )
    call = partial(pipeops.scalogram, frequencies=hertz, sample_rate=48_000, width=width)
    rivals = {"torch.fft": partial(transform, partial(cwt.pooled, width=width))}
    yield Row(
        f"scalogram, {shape}, to {width}",
        call,
        [x],
        rivals,
        4 * x.numel(),
        floor.scalogram_flops(x.numel(), [frequency / 48_000 for frequency in hertz]),
        speed_up={"torch.fft": 10},
    )


def _sampling_inputs(batch, length, order, channels=64, groups=4, taps=3):
    """Returns x, the offsets and the weights, with the channels "first" or "last" in memory."""
    shape = batch, length, groups, taps
    offsets, weights = (torch.randn(shape).permute(0, 2, 3, 1) for _ in range(2))
    tensors = [torch.randn(batch, length, channels).mT, 2 * offsets, weights]
    return tensors if order == "last" else [tensor.contiguous() for tensor in tensors]


def _samplings(batch, length):
    for order in ("first", "last"):
        inputs = _sampling_inputs(batch, length, order)
        once = 4 * sum(tensor.numel() for tensor in (inputs[0], *inputs))
        ours = partial(pipeops.deform_sample1d, padding=1)

        def rival(wrap, inputs=inputs):
            return partial(wrap(deform.compiled_gather()), *inputs)

        name = f"deform_sample1d, {batch} x 64 x {length:,}, channels {order}"
        rivals = {"compiled gather": partial(rival, lambda call: call)}
        yield Row(name, ours, inputs, rivals, once, most_of_floor=1.4, batched=(0, 1, 2))
        rivals = {"compiled gather": partial(rival, lambda call: partial(_with_backward, call))}
        moved = 3 * once - 4 * inputs[0].numel()
        yield Row(
            f"{name}, with backward",
            partial(_with_backward, ours),
            inputs,
            rivals,
            moved,
            speed_up={"compiled gather": 2},
            batched=(0, 1, 2),
        )


def _torch_scan(u, delta, A, B, C):
    """Scans by doubling, which is the best that a compiler can make of plain torch."""
    decay = (delta[:, :, None] * A[..., None]).exp()
    h = (delta * u)[:, :, None] * B[:, None]
    for level in range(math.ceil(math.log2(u.shape[2]))):
        shift = (1 << level, -(1 << level))
        h = h + decay * torch.nn.functional.pad(h, shift)
        decay = decay * torch.nn.functional.pad(decay, shift)
    return (h * C[:, None]).sum(2)


def _scan(batch, dim, length, order="first"):
    def series(channels):
        values = torch.randn(batch, length, channels).mT
        return values if order == "last" else values.contiguous()

    u, B, C = series(dim), series(16), series(16)
    inputs = [u, (series(dim) - 4).exp(), -torch.arange(1.0, 17).repeat(dim, 1), B, C]

    def compiled():
        torch.compiler.reset()
        return partial(torch.compile(_torch_scan, dynamic=False), *inputs)

    def original():
        from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

        return partial(selective_scan_fn, *inputs)

    installed = importlib.util.find_spec("mamba_ssm")
    yield Row(
        f"selective_scan, {batch} x {dim} x {length:,}, channels {order}",
        pipeops.selective_scan,
        inputs,
        {"mamba_ssm": original} if installed else {"compiled torch scan": compiled},
        4 * (3 * u.numel() + 2 * B.numel()),
        exponentials=16 * u.numel(),
        speed_up={"mamba_ssm": 2, "compiled torch scan": 40},
        most_of_floor=3,
        batched=(0, 1, 3, 4),
        checked_length=2000,
        stronger_rival=None if installed else "mamba_ssm",
    )


def _graphed_sweeps(x, count, sweeps):
    """Returns sweeps on the cosine spectrum, one to a CUDA graph. It leaves out the transforms."""
    nu = torch.arange(x.shape[1]) / (2 * x.shape[1])
    residual, modes = x.clone(), torch.zeros(count, *x.shape)
    centres = torch.rand(count, len(x), 1) / 2

    def sweep():
        for mode, centre in zip(modes, centres, strict=True):
            residual.add_(mode)
            torch.div(residual, (nu - centre).square_().mul_(2000).add_(1), out=mode)
            residual.sub_(mode)
            power = mode.square()
            torch.div(power @ nu[:, None], power.sum(1, keepdim=True), out=centre)

    sweep()
    replay = sweep
    if x.is_cuda:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            sweep()
        replay = graph.replay

    def run_sweeps():
        for _ in range(sweeps):
            replay()

    run_sweeps.sweep = sweep  # The graph uses the sweep's tensors, but does not keep them alive.
    return run_sweeps


def _decomposition(batch, length, count, sweeps):
    x = torch.randn(batch, length)
    yield Row(
        f"vmd, {len(x):,} x {x.shape[1]:,}, {count} modes, {sweeps} sweeps",
        lambda x: pipeops.vmd(x, count, tol=0, max_iter=sweeps).modes,
        [x],
        {"torch sweeps in a graph": partial(_graphed_sweeps, x, count, sweeps)},
        4 * (count + 1) * x.numel(),
        floor.sweep_flops(x.numel(), count, sweeps),
        speed_up={"torch sweeps in a graph": 20},
        tolerance=1e-3,
        stronger_rival="compiled sweeps",
    )


# The kernels were tuned on the first of each kind, and on the long scan.
WORKLOADS = [
    (_wavelets, 32, 48_000, 128, 128),
    (_wavelets, 21, 90_001, 100, 224),
    (_samplings, 32, 48_000),
    (_samplings, 13, 70_001),
    (_scan, 16, 128, 5000),
    (_scan, 1, 64, 10**6),
    (_scan, 24, 256, 3001, "first"),
    (_scan, 24, 256, 3001, "last"),
    (_decomposition, 2700, 4410, 12, 200),
    (_decomposition, 1500, 3001, 8, 150),
]


_ROWS_OF_EACH_KIND = {_wavelets: 2, _samplings: 4, _scan: 1, _decomposition: 1}
# Each row is known by the index of its workload, and by its own index among that workload's rows.
ROW_INDICES = [
    (workload, row)
    for workload, (make, *_) in enumerate(WORKLOADS)
    for row in range(_ROWS_OF_EACH_KIND[make])
]


def rows(workload, dry_run):
    """Returns a workload's rows. A dry run shrinks every size, since it only tries the script."""
    make, *sizes = WORKLOADS[workload]
    if dry_run:
        sizes = [round(size**0.35) if isinstance(size, int) else size for size in sizes]
    # This context must not cover the timing, where it would slow every call of torch.
    with torch.device("cpu" if dry_run else "cuda"):
        made = list(make(*sizes))
    assert len(made) == _ROWS_OF_EACH_KIND[make]
    return made
