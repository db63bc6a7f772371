import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import pipeops
from support.compare import assert_near, with_gradients
from support.resources import using_threads


def pair(*sizes, **options):
    """Ours, and torch's with the same weights."""
    ours, stock = pipeops.nn.GRU(*sizes, **options), nn.GRU(*sizes, **options)
    ours.load_state_dict(stock.state_dict())
    return ours, stock


def results(layer, *inputs):
    names = [name for name, _ in layer.named_parameters()]

    def call(*tensors):
        torch.manual_seed(1)  # for dropout
        weights = dict(zip(names, tensors[len(inputs) :], strict=True))
        return torch.func.functional_call(layer, weights, tensors[: len(inputs)])

    return with_gradients(call, [*inputs, *layer.parameters()])


@given(
    units=st.integers(1, 70),
    batch=st.sampled_from([1, 2, 3, 7, 13, 150]),
    steps=st.integers(1, 9),
    layers=st.integers(1, 2),
    switches=st.tuples(*[st.booleans()] * 4),
    threads=st.sampled_from([1, 2, 3]),
)
def test_equals_torch(units, batch, steps, layers, switches, threads):
    bias, batch_first, bidirectional, with_state = switches
    ours, stock = pair(
        *(5, units, layers, bias, batch_first, 0.3 * (layers > 1), bidirectional),
        dtype=torch.float64,
    )
    x = torch.randn(*((batch, steps) if batch_first else (steps, batch)), 5).double()
    state = torch.randn(units, batch, layers * (1 + bidirectional)).double().permute(2, 1, 0)
    inputs = (x, state)[: 1 + with_state]
    with using_threads(threads):
        assert_near(results(ours, *inputs), results(stock, *inputs), 1e-10)


@pytest.mark.parametrize(("batch", "units"), [(1, 384), (70, 161), (9, 3)])
def test_float32_on_each_instruction_set(cpu_kernels, batch, units):
    ours, stock = pair(16, units)
    x = 3 * torch.randn(40, batch, 16)
    found = results(ours, x)
    assert_near(found, results(stock.double(), x.double()), 1e-5)
    with torch.no_grad():
        assert torch.equal(ours(x)[0], found[0])


def test_a_plain_call_runs_the_registered_op():
    with torch.profiler.profile() as profile:
        pipeops.nn.GRU(3, 9)(torch.randn(5, 2, 3))[0].sum().backward()
    assert {"pipeops::gru_layer", "pipeops::_gru_layer_backward"} <= {
        event.name for event in profile.events()
    }


def layer_tensors():
    weights = nn.GRU(3, 9).all_weights[0]
    return [torch.randn(5, 2, 3), torch.randn(2, 9), *weights]


@pytest.mark.slow
@pytest.mark.parametrize("keep_gates", [False, True])
def test_opcheck(keep_gates):
    checks = torch.library.opcheck(
        torch.ops.pipeops.gru_layer.default, (*layer_tensors(), keep_gates)
    )
    assert set(checks.values()) == {"SUCCESS"}


def test_the_ops_refuse_a_tensor_of_another_shape_or_type():
    x, initial, *weights = (tensor.detach() for tensor in layer_tensors())
    states, gates = torch.ops.pipeops.gru_layer(x, initial, *weights, True)
    for op, tensors, flags in (
        (torch.ops.pipeops.gru_layer, [x, initial, *weights], [True]),
        (
            torch.ops.pipeops._gru_layer_backward,
            [states, states, gates, x, initial, *weights[:2]],
            [],
        ),
    ):
        for index, tensor in enumerate(tensors):
            for wrong in (tensor[..., :1], tensor[:0], tensor[None], tensor.double()):
                with pytest.raises((ValueError, TypeError), match=";"):
                    op(*tensors[:index], wrong, *tensors[index + 1 :], *flags)


@pytest.mark.parametrize(("steps", "batch"), [(700, 7), (5, 2500)])
def test_a_sequence_of_several_stretches_equals_torch(monkeypatch, steps, batch):
    monkeypatch.setattr("pipeops.ops.gru.op._TERMS_IN_A_STRETCH", 1)
    x = torch.randn(steps, batch, 24)
    found, wanted = (with_gradients(layer, [x]) for layer in pair(24, 20))
    assert_near(found, wanted, 1e-5)


@pytest.mark.slow
def test_the_compiled_function_serves_every_length():
    stock, initial = nn.GRU(8, 8), torch.zeros(1, 4, 8)
    weights = stock.all_weights
    call = torch.compile(
        lambda x: pipeops.ops.gru.gru(x, initial, weights)[0],
        backend="aot_eager",
        dynamic=True,
        fullgraph=True,
    )
    for length in range(11, 22):  # torch refuses to compile a function this many times.
        x = torch.randn(length, 4, 8)
        assert_near(with_gradients(call, [x]), with_gradients(lambda x: stock(x)[0], [x]), 1e-5)


def test_functional_transforms_and_batched_gradients_equal_torch():
    def derivatives(layer, x):
        def call(x):
            return layer(x)[0]

        return (
            torch.func.grad(lambda x: call(x).sum())(x),
            torch.func.jvp(call, (x,), (torch.ones_like(x),))[1],
            torch.autograd.functional.jacobian(call, x, vectorize=True),
        )

    ours, stock = pair(3, 4, dtype=torch.float64)
    x = torch.randn(5, 2, 3).double()
    assert_near(derivatives(ours, x), derivatives(stock, x), 1e-10)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
def test_is_scripted_traced_and_exported():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = pipeops.nn.GRU(3, 5)

        def forward(self, x):
            return self.gru(x)[0]

    module, x = Recurrent(), torch.randn(7, 2, 3)
    wanted = module(x)
    assert_near(torch.jit.trace(module, x)(x), wanted, 1e-5)
    assert_near(torch.export.export(module, (x,)).module()(x), wanted, 1e-5)
    assert_near(torch.jit.script(module)(x), wanted, 1e-5)


def test_saturates_and_keeps_nan_in_its_own_row():
    ours, stock = pair(4, 20)
    x = torch.randn(6, 3, 4) * torch.tensor([1e30, 1, 1e3])[:, None]
    x[2, 1] = torch.nan
    torch.testing.assert_close(ours(x), stock(x), equal_nan=True, atol=1e-4, rtol=0)
    assert ours(x)[0][:, ::2].isfinite().all()


def test_second_derivative_equals_torch():
    def penalty(layer, x):
        x = x.clone().requires_grad_()
        (grad,) = torch.autograd.grad(layer(x)[0].sum(), x, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), [x, *layer.parameters()])

    ours, stock = pair(3, 9, 2, dtype=torch.float64)
    x = torch.randn(5, 2, 3).double()
    assert_near(penalty(ours, x), penalty(stock, x), 1e-10)


def test_the_result_can_be_changed_in_place():
    ours, stock = pair(3, 9)
    x = torch.randn(5, 2, 3)
    for layer in (ours, stock):
        layer(x)[0].relu_().sum().backward()
    assert_near(ours.weight_hh_l0.grad, stock.weight_hh_l0.grad, 1e-5)


def test_what_the_kernel_does_not_take_goes_to_torch():
    ours, stock = pair(3, 9)
    x = torch.randn(5, 2, 3)
    packed = pack_padded_sequence(x, [5, 3])
    assert torch.equal(ours(packed)[1], stock(packed)[1])
    assert torch.equal(ours(x[:, 0])[0], stock(x[:, 0])[0])
    assert ours(x[:, :0])[0].shape == (5, 0, 9)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(ours(x)[0], stock(x)[0])
    with pipeops.use_backend("reference"):
        assert torch.equal(copy.deepcopy(ours)(x)[0], stock(x)[0])
    assert torch.equal(ours.bfloat16()(x.bfloat16())[0], stock.bfloat16()(x.bfloat16())[0])


def test_wrong_shapes_get_torchs_errors():
    layer = pipeops.nn.GRU(3, 9)
    with pytest.raises(RuntimeError, match="input_size"):
        layer(torch.randn(5, 2, 4))
    with pytest.raises(RuntimeError, match="hidden size"):
        layer(torch.randn(5, 2, 3), torch.randn(1, 1, 9))
    layer.weight_hh_l0 = nn.Parameter(torch.randn(27, 4))
    with pytest.raises(ValueError, match=r"weight_hh has shape \(27, 4\)"):
        layer(torch.randn(5, 2, 3))


@pytest.mark.parametrize("size", [1e-8, 1e-4, 0.03, 0.2])
def test_small_inputs_keep_their_precision(size):
    ours, stock = pair(4, 20, bias=False)
    x = size * torch.randn(6, 3, 4)
    assert_near(ours(x), stock.double()(x.double()), 1e-6)
