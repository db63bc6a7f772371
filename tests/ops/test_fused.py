"""The CPU kernels inside layers, against torch's own layers."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from pipeops.ops.fused.conv import causal_conv
from pipeops.ops.fused.gate import gated
from pipeops.ops.fused.planar import ACTIVATIONS, convolved
from support.compare import assert_near, with_gradients


def stock_conv(x, past, weight, bias=None):
    return F.silu(F.conv1d(torch.cat([past, x], 1).mT, weight, bias, groups=len(weight))).mT


def conv_inputs(batch, length, channels, taps):
    shapes = [(batch, length, 2 * channels), (batch, taps - 1, channels), (channels, 1, taps)]
    x, *rest = (torch.randn(shape, dtype=torch.float64) for shape in [*shapes, (channels,)])
    return [x[..., channels:], *rest]


@given(
    length=st.sampled_from([1, 2, 125, 127, 128, 129, 300]),
    channels=st.integers(1, 70),
    taps=st.sampled_from([1, 2, 4, 7, 140]),
    with_bias=st.booleans(),
    transposed=st.booleans(),
)
def test_causal_conv_equals_conv1d(length, channels, taps, with_bias, transposed):
    inputs = conv_inputs(2, length, channels, taps)[: 3 + with_bias]
    if transposed:
        inputs = [each.mT.contiguous().mT if each.ndim > 1 else each for each in inputs]
    ours = with_gradients(lambda *each: causal_conv(*(*each, None)[:4]), inputs)
    assert_near(ours, with_gradients(stock_conv, inputs), 1e-10)


@pytest.mark.parametrize("channels", [5, 128])
def test_causal_conv_in_float32(cpu_kernels, channels):
    inputs = conv_inputs(3, 700, channels, 4)
    ours = with_gradients(causal_conv, [each.float() for each in inputs])
    assert_near(ours, with_gradients(stock_conv, inputs), 1e-5)


def test_a_second_derivative_goes_through_torch():
    inputs = [each.requires_grad_() for each in conv_inputs(1, 6, 3, 4)]
    assert "pipeops" in causal_conv(*inputs).grad_fn.name()
    assert torch.autograd.gradgradcheck(causal_conv, inputs)


def stock_gate(pixels, rows, columns, *shift):
    product = torch.einsum("bhwc,bhc,bwc->bhwc", pixels, rows, columns)
    return F.relu(product + shift[0]) if shift else product


@given(sizes=st.tuples(*[st.integers(1, 5)] * 3, st.integers(1, 40)), with_shift=st.booleans())
def test_gating_equals_the_product(cpu_kernels, sizes, with_shift):
    batch, height, width, channels = sizes
    shapes = [sizes, (batch, height, channels), (batch, width, channels), (channels,)]
    inputs = [torch.randn(shape, dtype=torch.float64) for shape in shapes[: 3 + with_shift]]
    inputs[1] = inputs[1].mT.contiguous().mT
    wanted = with_gradients(stock_gate, inputs)
    assert_near(with_gradients(gated, inputs), wanted, 1e-12)
    assert_near(with_gradients(gated, [each.float() for each in inputs]), wanted, 1e-5, floor=1)


def frozen_norm(channels):
    norm = nn.BatchNorm2d(channels).eval()
    for each in (norm.weight, norm.bias, norm.running_mean):
        nn.init.normal_(each)
    nn.init.uniform_(norm.running_var, 0.1, 2)
    return norm


@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 70), st.integers(1, 9), st.integers(1, 9)),
    outputs=st.integers(1, 80),
    taps=st.sampled_from([None, (1, 1), (3, 3), (5, 3), (1, 11)]),
    stride=st.integers(1, 3),
    switches=st.tuples(*[st.booleans()] * 3),
    activation=st.sampled_from(list(ACTIVATIONS)),
)
@torch.no_grad()
def test_planar_convolutions_equal_the_layers(
    cpu_kernels, sizes, outputs, taps, stride, switches, activation
):
    bias, normed, wide = switches
    channels, dtype = sizes[1], torch.float64 if wide else torch.float32
    conv = nn.Conv2d(channels, outputs, 1, bias=bias)
    if taps:
        padding = taps[0] // 2, taps[1] // 2
        conv = nn.Conv2d(channels, channels, taps, stride, padding, groups=channels, bias=bias)
    norm = frozen_norm(conv.out_channels) if normed else None
    layers = nn.Sequential(conv, norm or nn.Identity(), activation()).to(dtype)
    x = (3 * torch.randn(sizes, dtype=dtype)).contiguous(memory_format=torch.channels_last)
    assume(not x.is_contiguous())
    ours = convolved(x, conv, norm, activation)
    assert_near(ours, layers.double()(x.double()), 1e-12 if wide else 1e-5, floor=1)


def test_layers_that_the_planar_kernels_do_not_match_are_left_alone():
    x = torch.randn(2, 4, 6, 6).contiguous(memory_format=torch.channels_last)
    pointwise, hooked = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)
    hooked.register_forward_hook(lambda *_: None)
    assert convolved(x, pointwise) is None  # gradients are on
    with torch.no_grad():
        assert convolved(x, pointwise) is not None
        for arguments in [
            (hooked,),
            (nn.Conv2d(5, 4, 1),),
            (nn.Conv2d(4, 4, 3, padding=1),),
            (nn.Conv2d(4, 4, 3, groups=4),),
            (nn.Conv2d(4, 4, 3, padding=1, groups=4, padding_mode="reflect"),),
            (nn.Conv2d(4, 4, 1).double(),),
            (pointwise, nn.BatchNorm2d(4)),
            (pointwise, frozen_norm(3)),
            (pointwise, nn.BatchNorm2d(4, affine=False).eval()),
            (pointwise, None, nn.Tanh),
        ]:
            assert convolved(x, *arguments) is None, arguments
