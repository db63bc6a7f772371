"""Every CPU kernel on seeded random shapes and thread counts, and then again under sanitizers.

Sizes are drawn on a log scale, so that many calls have less work than threads, or one huge stride.
PIPEOPS_RANDOM_CASES and PIPEOPS_SANITIZED_SETS ask for more cases, and for other instruction sets.
"""

import math
import os
import sys
from functools import partial

import numpy as np
import pytest
import pywt as original_pywt
import torch
import vmdpy as original_vmdpy

import pipeops
from pipeops.compat import pywt, vmdpy
from pipeops.ops import _extension, dense
from pipeops.ops.dense.convolution import conv2d
from pipeops.ops.gru.api import gru_layer
from support import builds
from support.compare import assert_matches_reference, assert_near
from support.resources import using_threads

CASES = int(os.environ.get("PIPEOPS_RANDOM_CASES", 20))
THREADS = [1, 2, 3, 7]


class Draw:
    """The random choices of one case."""

    def __init__(self, *seed):
        self.random = np.random.default_rng(seed)
        torch.manual_seed(int(self.random.integers(2**32)))
        self.dtype = self.choice(torch.float32, torch.float64)
        self.tolerance = 1e-4 if self.dtype == torch.float32 else 1e-8

    def size(self, most):
        """From 1 to `most`, with every order of magnitude as likely."""
        return int((most + 1) ** self.random.random())

    def choice(self, *options):
        return options[self.random.integers(len(options))]

    def tensor(self, *shape):
        """With its last two axes in either order in memory."""
        values = torch.randn(shape, dtype=self.dtype)
        return values.mT.contiguous().mT if len(shape) > 1 and self.choice(False, True) else values


def wavelet_case(draw):
    length = draw.choice(draw.size(60_000), 20_000 + draw.size(40_000))
    settings = {
        "frequencies": [0.5 / draw.size(draw.choice(10, 1000)) for _ in range(draw.size(6))],
        "omega0": draw.choice(0.5, 6.0, 20.0),
        "padding": draw.choice("zeros", "reflect"),
    }
    return draw.tensor(draw.size(3), length), length, settings


def cwt(draw):
    x, length, settings = wavelet_case(draw)
    hop = draw.choice(1, draw.size(length), length // draw.size(9) + 1, length + draw.size(2**40))
    call = partial(pipeops.cwt, hop=hop, **settings)
    assert_matches_reference(call, [x], draw.tolerance, floor=0.1 * x.norm())


def scalogram(draw):
    x, length, settings = wavelet_case(draw)
    width = draw.choice(1, draw.size(length), max(length - 1, 1), length)
    call = partial(pipeops.scalogram, width=width, **settings)
    assert_matches_reference(call, [x], draw.tolerance, floor=0.01)


def deform_sample1d(draw):
    batch, groups, taps = draw.size(3), draw.size(9), draw.choice(3, draw.size(20))
    channels = groups * draw.choice(16, 32, draw.size(80))
    stride, dilation = (draw.choice(1, 2, draw.size(2000)) for _ in range(2))
    length, span = draw.size(1500), dilation * (taps - 1) + 1
    padding = max(-((length - span) // 2), 0) + draw.size(300) - 1
    outputs = (length + 2 * padding - span) // stride + 1
    offsets, weights = draw.choice(
        draw.tensor(2, batch, groups, taps, outputs),
        torch.randn(batch, outputs, 2, groups, taps, dtype=draw.dtype).permute(2, 0, 3, 4, 1),
    )
    inputs = [draw.tensor(batch, channels, length), offsets.mul_(draw.size(10**6) - 1), weights]
    call = partial(pipeops.deform_sample1d, stride=stride, padding=padding, dilation=dilation)
    assert_matches_reference(call, inputs, draw.tolerance, floor=1)
    halves = [tensor.bfloat16() for tensor in inputs]
    assert_near(call(*halves), call(*(tensor.double() for tensor in halves)), 1e-2, floor=1)


def selective_scan(draw):
    batch, groups, states = draw.size(4), draw.size(4), draw.size(40)
    dim, length = groups * draw.size(40), draw.choice(draw.size(300), draw.size(2200))
    shapes = (dim, states), (batch, states, length), (batch, groups, states, length)
    B, C = (draw.tensor(*draw.choice(*shapes)) for _ in range(2))
    u, delta, z = (draw.tensor(batch, dim, length) for _ in range(3))
    required = [u, delta, -0.1 * draw.tensor(dim, states).abs(), B, C]
    optional = [draw.tensor(dim), z, draw.tensor(dim), draw.tensor(batch, dim, states)]
    lengths = draw.choice(None, [draw.size(length + 1) - 1 for _ in range(batch)])

    def call(*inputs):
        *tensors, initial = (*inputs, None, None, None, None)[:9]
        return pipeops.selective_scan(*tensors, True, True, initial_state=initial, lengths=lengths)

    inputs = required + optional[: draw.choice(0, 2, 4)]
    assert_matches_reference(call, inputs, draw.tolerance, floor=1)


def vmd(draw):
    x = draw.tensor(draw.size(9), draw.choice(draw.size(800), draw.size(20_000)))
    settings = {"tau": draw.choice(0, 0.3), "dc": draw.choice(False, True), "alpha": 50, "tol": 0}
    call = partial(pipeops.vmd, n_modes=draw.size(12), max_iter=draw.size(10), **settings)
    # Modes may share a frequency, and rounding then decides their order.
    assert_matches_reference(lambda x: call(x).modes.sum(1), [x], 30 * draw.tolerance, floor=1)


def stand_ins(draw):
    """They call the same kernels with other filters, output layouts and results."""
    signal = draw.tensor(2 * draw.size(1500) + 30).double().numpy()
    scales = [draw.size(300) + 0.5 for _ in range(draw.size(5))]
    wavelet = draw.choice("morl", "cmor1.5-1.0")
    found, wanted = (package.cwt(signal, scales, wavelet)[0] for package in (pywt, original_pywt))
    assert_near(torch.tensor(found), torch.tensor(wanted), 1e-6)
    settings = 200, 0, draw.size(3), 0, 1, 1e-2
    found, wanted = (package.VMD(signal, *settings)[0] for package in (vmdpy, original_vmdpy))
    assert_near(torch.tensor(found), torch.tensor(wanted), 1e-6)


def gru(draw):
    steps, batch, features, units = draw.size(9), draw.size(300), draw.size(9), draw.size(200)
    shapes = [(3 * units, features), (3 * units, units), (3 * units,), (3 * units,)]
    weights = [draw.tensor(*shape) / math.sqrt(units) for shape in shapes[: draw.choice(2, 4)]]
    inputs = [draw.tensor(steps, batch, features), draw.tensor(batch, units), *weights]
    assert_matches_reference(gru_layer, inputs, draw.tolerance)


def causal_conv1d(draw):
    batch, length, dim, width = draw.size(4), draw.size(600), draw.size(100), draw.size(200)
    shapes = [(batch, dim, length), (dim, width), (dim,), (batch, dim, width - 1)]
    inputs = [draw.tensor(*shape) for shape in shapes[: draw.choice(2, 3, 4)]]
    activation = draw.choice(None, "silu")

    def call(x, weight, bias=None, state=None):
        return pipeops.ops.causal_conv1d(
            x, weight, bias, initial_state=state, activation=activation
        )

    assert_matches_reference(call, inputs, draw.tolerance, floor=1)


def linear(draw):
    draw.dtype, (inputs, outputs) = torch.float32, (draw.size(1500), draw.size(700))
    rows = max(2**20 // (inputs * outputs), 3) + draw.size(500)  # Fewer would go to torch.
    tensors = [draw.tensor(rows, inputs), draw.tensor(outputs, inputs), draw.tensor(outputs)]
    assert_matches_reference(dense.linear, tensors[: draw.choice(2, 3)], 1e-4, floor=1)


def convolution(draw):
    draw.dtype, channels, taps = torch.float32, 1 + draw.size(150), (draw.size(7), draw.size(7))
    stride = draw.choice((1, 1), taps, (draw.size(4), draw.size(9)))
    padding = draw.choice((0, 0), tuple(draw.size(count) - 1 for count in taps))
    sizes = [
        draw.choice(count * draw.size(6), max(count - 2 * zeros, 1) + draw.size(30) - 1)
        for count, zeros in zip(taps, padding, strict=True)
    ]
    x = draw.tensor(draw.size(5), channels, *sizes).contiguous(memory_format=torch.channels_last)
    for groups, outputs in ((1, draw.size(500)), (channels, channels)):
        tensors = [x, draw.tensor(outputs, channels // groups, *taps), draw.tensor(outputs)]
        call = partial(conv2d, stride=stride, padding=padding, dilation=(1, 1), groups=groups)
        assert_matches_reference(call, tensors[: draw.choice(2, 3)], 1e-5, floor=1)


def gates(draw):
    batch, height, width, channels = draw.size(4), draw.size(50), draw.size(50), draw.size(200)
    shapes = (batch, height, width, channels), (batch, height, channels), (batch, width, channels)
    assert_matches_reference(dense.gated, [torch.randn(shape) for shape in shapes], 1e-5, floor=1)


def reordering(draw):
    batch, rows = draw.size(4), 1 + draw.size(600)
    x = torch.randn(batch, rows, 2**16 // rows + draw.size(600) + 3)[..., 2:].mT
    found = dense.reordered(x)
    assert found.is_contiguous() and found.equal(x)


CHECKS = [
    *(cwt, scalogram, deform_sample1d, selective_scan, causal_conv1d, vmd, gru, stand_ins),
    *(linear, convolution, gates, reordering),
]


@pytest.fixture(autouse=True)
def _on_the_sanitized_build(monkeypatch):
    if path := os.environ.get("PIPEOPS_SANITIZED_BUILD"):
        monkeypatch.setattr(_extension, "_module", builds.load("sanitized._cpu", path))


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("check", CHECKS)
def test_random_shapes_give_the_right_answers(check, threads):
    with using_threads(threads):
        for number in range(CASES):
            check(Draw(threads, number))


@pytest.mark.parametrize("threads", THREADS[1:])
def test_a_thread_may_start_on_a_block_that_has_no_output_column(threads):
    x = torch.randn(1, 10**6, requires_grad=True)
    call = partial(pipeops.cwt, x, [50e3, 100e3, 200e3], 1e6, hop=50_000)
    with pipeops.use_backend("reference"):
        wanted = torch.autograd.grad(call().real.sum(), x)
    with using_threads(threads):
        for _ in range(30):
            assert_near(torch.autograd.grad(call().real.sum(), x), wanted, 1e-5)


def test_no_kernel_is_left_out():
    if pipeops.instruction_set() == "baseline":
        pytest.skip("the baseline set leaves the dense parts to torch")
    called = set()

    def record(frame, event, function):
        if event == "c_call":
            called.add(function.__name__)

    sys.setprofile(record)
    try:
        for check in CHECKS:
            check(Draw(0))
    finally:
        sys.setprofile(None)
    kernels = {name for name in vars(_extension._module.float32) if not name.startswith("_")}
    assert kernels and kernels <= called


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it preloads GCC's sanitizers")
@pytest.mark.parametrize(
    "instructions", os.environ.get("PIPEOPS_SANITIZED_SETS", pipeops.instruction_set()).split(",")
)
def test_the_sanitizers_find_no_fault(instructions):
    build = str(builds.sanitized_cpu(instructions))
    done = builds.run_pytest(
        __file__, "-k", "right_answers or may_start", sanitize=True, PIPEOPS_SANITIZED_BUILD=build
    )
    assert done.returncode == 0, done.stdout[:8000]
    assert f"{(len(CHECKS) + 1) * len(THREADS) - 1} passed" in done.stdout
