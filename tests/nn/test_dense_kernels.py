"""Layers that are large enough for the dense kernels still behave as they do in plain torch."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import pipeops
from pipeops.ops import _extension
from pipeops.ops.dense import call_dense
from support.compare import assert_near
from support.resources import using_threads


class Dense(nn.Sequential):
    def forward(self, x):
        return call_dense(super().forward, x)


def image_layers():
    layers = Dense(
        pipeops.nn.LDConv(20, 40),
        pipeops.nn.CoordinateAttention(40).eval(),
        nn.Conv2d(40, 33, 2, stride=2),
        nn.ReLU(inplace=True),
        nn.Conv2d(33, 8, 3, padding=1),
    )
    return layers, torch.randn(2, 20, 18, 12).contiguous(memory_format=torch.channels_last)


def perceptron():
    layers = Dense(nn.Linear(70, 130), nn.Tanh(), nn.Linear(130, 90), nn.ReLU(inplace=True))
    return layers, torch.randn(3, 900, 70)


def deformable():
    layer = pipeops.nn.DCNv4(32, 40, padding=1)
    nn.init.normal_(layer.taps.weight, std=0.01)
    layer.taps.bias.data += 0.4  # The gradient jumps where a tap crosses a sample.
    return layer, torch.randn(2, 32, 1501)


def mamba():
    return pipeops.nn.Mamba(48), torch.randn(2, 300, 48)


every_module = pytest.mark.parametrize("make", [image_layers, perceptron, deformable, mamba])
plain_modules = pytest.mark.parametrize("make", [image_layers, perceptron])


@pytest.fixture
def kernels_run(monkeypatch):
    names, run = set(), _extension.run
    monkeypatch.setattr(_extension, "run", lambda name, *rest: (names.add(name), run(name, *rest)))
    return names


def output_and_gradients(module, x, call=None):
    x = x.detach().requires_grad_()
    y = (call or module)(x)
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    return y, *torch.autograd.grad(y.square().sum(), [x, *weights])


@every_module
def test_the_kernels_run_and_give_torchs_values_and_strides(make, cpu_kernels, kernels_run):
    module, x = make()
    found = output_and_gradients(module, x)
    assert ("matrix_product" in kernels_run) == (cpu_kernels != "cpu-baseline")
    with pipeops.use_backend("reference"):
        wanted = output_and_gradients(module.double(), x.double())
    assert_near(found, wanted, 1e-4)
    assert found[0].stride() == wanted[0].stride()


@plain_modules
def test_the_output_is_the_same_on_any_number_of_threads(make):
    if pipeops.instruction_set() == "baseline":
        pytest.skip("torch makes no such promise")
    module, x = make()
    first_layer, outputs = Dense(module[0]), []
    for threads in (1, 2, 5):
        with using_threads(threads):
            outputs.append(first_layer(x))
    assert outputs[0].equal(outputs[1]) and outputs[0].equal(outputs[2])


@plain_modules
def test_second_derivatives_and_batched_gradients(make):
    module, x = make()

    def derivatives():
        leaf = x.detach().requires_grad_()
        y = module(leaf)
        both = torch.stack([y.detach(), y.detach().flip(0)])
        (batched,) = torch.autograd.grad(y, leaf, both, is_grads_batched=True, retain_graph=True)
        (first,) = torch.autograd.grad(y.square().sum(), leaf, create_graph=True)
        return batched, *torch.autograd.grad(first.square().sum(), [leaf, *module.parameters()])

    found = derivatives()
    with pipeops.use_backend("reference"):
        assert_near(found, derivatives(), 1e-4)


@every_module
def test_frozen_weights_and_checkpointing(make):
    module, x = make()
    next(module.parameters()).requires_grad_(False)
    found = output_and_gradients(module, x, lambda x: checkpoint(module, x, use_reentrant=False))
    assert_near(found, output_and_gradients(module, x), 1e-4)


@every_module
def test_a_gradient_of_symbolic_zeros(make):
    module, x = make()
    (grad,) = torch.autograd.grad(module(x.requires_grad_()).sgn().sum(), x)
    assert not grad.any()


def test_gates_keep_any_order_of_an_images_axes():
    x = torch.randn(4, 20, 16, 32).permute(0, 3, 2, 1)
    assert pipeops.nn.CoordinateAttention(32)(x).stride() == x.stride()


def test_a_flop_counter_sees_every_product():
    module, x = perceptron()
    with FlopCounterMode(display=False) as counter:
        module(x)
    assert counter.get_total_flops() == 2 * 2700 * 130 * (70 + 90)


def test_autocast_still_chooses_the_type():
    module, x = perceptron()
    with torch.autocast("cpu", torch.bfloat16):
        assert module(x).dtype == torch.bfloat16


@every_module
def test_an_exported_graph_holds_no_dense_kernel(make, kernels_run):
    module, x = make()
    found = torch.export.export(module.eval(), (x,)).module()(x)
    assert not kernels_run & {"matrix_product", "full_convolution", "apply_gates"}
    assert_near(found, module(x), 1e-4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Linear(64, 64), (1000, 65)), (nn.Conv2d(8, 8, 3), (4, 9, 20, 20))],
)
def test_a_wrong_shape_gets_torchs_error_and_leaves_torch_as_it_was(layer, shape, kernels_run):
    with pytest.raises(RuntimeError, match=r"cannot be multiplied|to have 8 channels"):
        call_dense(layer, torch.randn(shape).movedim(1, -1).contiguous().movedim(-1, 1))
    nn.Linear(64, 64)(torch.randn(1000, 64))
    assert not kernels_run


@pytest.mark.slow
def test_a_compiled_child_gives_the_same_answer():
    module, x = deformable()
    wanted = output_and_gradients(module, x)
    module.value.compile(backend="aot_eager")
    assert_near(output_and_gradients(module, x), wanted, 1e-4)
