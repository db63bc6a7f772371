"""One layer and direction of a GRU: ``(steps, batch, features)`` to ``(steps, batch, units)``."""

import torch
from torch import Tensor

from pipeops.ops._extension import run, with_huge_pages
from pipeops.ops.fused.shortcut import dense_rows, shortcut


def plain_gru(x: Tensor, initial: Tensor, *weights: Tensor | None) -> Tensor:
    given = [each for each in weights if each is not None]
    return torch.gru(x, initial[None], given, len(given) == 4, 1, 0.0, False, False, False)[0]


def _by_step(x: Tensor, width: int) -> Tensor:
    return with_huge_pages(x.new_empty(*x.shape[:2], width))


def _forward(
    training: bool,
    x: Tensor,
    initial: Tensor,
    input_weight: Tensor,
    weight: Tensor,
    input_bias: Tensor | None,
    bias: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    units = initial.shape[1]
    # The kernel trusts its arguments, and a layer's weights can be replaced by any others.
    weight, bias = weight.view(3 * units, units), bias if bias is None else bias.view(3 * units)
    inputs, states = _by_step(x, 3 * units), _by_step(x, units)
    gates = _by_step(x, 4 * units) if training else None
    start = x.new_zeros(()) if input_bias is None else input_bias
    torch.addmm(
        start, x.flatten(0, 1), input_weight.view(3 * units, -1).T, out=inputs.flatten(0, 1)
    )
    recurrence = dense_rows(weight), dense_rows(initial), states, gates
    biases = None if bias is None else dense_rows(bias)
    run("gru_steps", x.dtype, recurrence, inputs, biases)
    # A copy, since nn.GRU's result may be changed in place.
    return _by_step(x, units).copy_(states) if training else states, states, gates


def _backward(
    grad: Tensor,
    x: Tensor,
    initial: Tensor,
    input_weight: Tensor,
    weight: Tensor,
    _input_bias: Tensor | None,
    _bias: Tensor | None,
    states: Tensor,
    gates: Tensor,
) -> tuple[Tensor, ...]:
    inputs, shares = (_by_step(x, 3 * initial.shape[1]) for _ in range(2))
    grad_initial = x.new_empty(initial.shape)
    recurrence = dense_rows(weight.view(inputs.shape[2], -1)), dense_rows(initial), states, gates
    run("gru_steps_backward", x.dtype, recurrence, dense_rows(grad), inputs, shares, grad_initial)
    grad_weight = shares[1:].flatten(0, 1).T @ states[:-1].flatten(0, 1)
    return (
        inputs @ input_weight,
        grad_initial,
        inputs.flatten(0, 1).T @ x.flatten(0, 1),
        grad_weight.addmm_(shares[0].T, initial),
        inputs.sum((0, 1)),
        shares.sum((0, 1)),
    )


gru_layer = shortcut(plain_gru, _forward, _backward)
