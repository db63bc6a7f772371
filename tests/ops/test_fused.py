"""The CPU kernels inside layers, against torch's own layers."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from pipeops.ops.fused.conv import causal_conv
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
