"""``torch.ops.pipeops.gru_layer``, with its backward op.

The kernels run only the recurrence. The input's terms and the weights' gradients are matrix
products that span many steps at once.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeops.ops import _checks
from pipeops.ops._backend import runner, wants_reference
from pipeops.ops._extension import with_huge_pages
from pipeops.ops._layout import with_dense_last_axis
from pipeops.ops._library import define
from pipeops.ops.dense import linear
from pipeops.ops.gru import checks, reference

run = runner("pipeops.ops.gru")

# The input's terms are found for a stretch of steps at a time, so that they stay in the cache.
_TERMS_IN_A_STRETCH = 1 << 20
# The weights are packed again for each stretch, which takes little time beside this many rows.
_FEWEST_ROWS_IN_A_STRETCH = 2048


class Recurrence(NamedTuple):
    """``Recurrence`` in csrc/gru/gru.h."""

    weight_hh: Tensor
    initial: Tensor
    states: Tensor
    gates: Tensor | None


def _empty_results(x: Tensor, initial: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    keep_gates = rest[-1]
    steps, batch, units = x.shape[0], x.shape[1], initial.shape[1]
    states = x.new_empty(steps, batch, units)
    return states, x.new_empty(steps if keep_gates else 0, batch, 4 * units)


def _forward(
    x: Tensor,
    initial: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None,
    bias_hh: Tensor | None,
    keep_gates: bool,
) -> tuple[Tensor, Tensor]:
    """Returns the states and, if ``keep_gates``, the values of the gates that backward needs."""
    checks.tensors(x, initial, weight_ih, weight_hh, bias_ih, bias_hh)
    states, gates = map(with_huge_pages, _empty_results(x, initial, keep_gates))
    weight_hh, before = with_dense_last_axis(weight_hh), with_dense_last_axis(initial)
    bias_hh = None if bias_hh is None else bias_hh.contiguous()
    rows = max(_TERMS_IN_A_STRETCH // len(weight_ih), _FEWEST_ROWS_IN_A_STRETCH)
    steps = max(rows // x.shape[1], 1)
    for first in range(0, len(x), steps):
        stretch = slice(first, first + steps)
        from_input = linear(x[stretch], weight_ih, bias_ih).contiguous()
        own_states, own_gates = states[stretch], gates[stretch] if keep_gates else None
        recurrence = Recurrence(weight_hh, before, own_states, own_gates)
        run("gru_steps", x, recurrence, from_input, bias_hh)
        before = own_states[-1]
    return states, gates


def _empty_gradients(grad: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    steps, batch, units = grad.shape
    by_gate = (steps, batch, 3 * units)
    return grad.new_empty(by_gate), grad.new_empty(by_gate), grad.new_empty(batch, units)


def _backward(
    grad: Tensor,
    states: Tensor,
    gates: Tensor,
    x: Tensor,
    initial: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the gradients of ``W_ih x + b_ih``, of ``W_hh h + b_hh`` and of the initial state."""
    checks.tensors(x, initial, weight_ih, weight_hh)
    steps, batch, units = x.shape[0], x.shape[1], initial.shape[1]
    _checks.gradient(grad, (steps, batch, units), x.dtype, x)
    _checks.gradient(states, (steps, batch, units), x.dtype, x)
    _checks.gradient(gates, (steps, batch, 4 * units), x.dtype, x)
    recurrence = Recurrence(*map(with_dense_last_axis, (weight_hh, initial, states, gates)))
    grad_input, grad_hidden, grad_initial = map(with_huge_pages, _empty_gradients(grad))
    grad = with_dense_last_axis(grad)
    run("gru_steps_backward", x, recurrence, grad, grad_input, grad_hidden, grad_initial)
    return grad_input, grad_hidden, grad_initial


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.kept_gates = inputs
    states, gates = output
    ctx.mark_non_differentiable(gates)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(states, gates, *tensors)


def _gradients(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    states, gates, *tensors = ctx.saved_tensors
    if grad is None:
        grad = torch.zeros_like(states)
    # Gradients are enabled during backward only when a second derivative will be taken.
    if torch.is_grad_enabled() or wants_reference(grad) or not ctx.kept_gates:
        return *_reference_gradients(grad, tensors), None
    x, initial, weight_ih, weight_hh, bias_ih, bias_hh = tensors
    grad_input, grad_hidden, grad_initial = _backward_op(
        grad, states, gates, x, initial, weight_ih, weight_hh
    )
    # Each step's hidden term was computed from the state of the step before.
    before = torch.cat([initial[None], states[:-1]]).flatten(0, 1)
    input_rows, hidden_rows = (
        terms.reshape(before.shape[0], -1) for terms in (grad_input, grad_hidden)
    )
    return (
        linear(grad_input, weight_ih.T) if ctx.needs_input_grad[0] else None,
        grad_initial,
        linear(input_rows.T, x.flatten(0, 1).T),
        linear(hidden_rows.T, before.T),
        None if bias_ih is None else input_rows.sum(0),
        None if bias_hh is None else hidden_rows.sum(0),
        None,
    )


def _reference_gradients(grad: Tensor, tensors: list[Any]) -> list[Tensor | None]:
    """Recomputes the layer in plain torch, whose gradients can be differentiated again."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # One input may have been computed from another. Differentiating with respect to a new
        # view of each keeps autograd from counting that path twice.
        inputs: list[Any] = [None if tensor is None else tensor[...] for tensor in tensors]
        states = reference.gru_layer(*inputs)
    wanted = {
        index: tensor
        for index, tensor in enumerate(inputs)
        if tensor is not None and tensor.requires_grad
    }
    grads = torch.autograd.grad(states, list(wanted.values()), grad, create_graph=create_graph)
    by_index = dict(zip(wanted, grads, strict=True))
    return [by_index.get(index) for index in range(len(inputs))]


def _by_reference(*arguments: Any) -> tuple[Tensor, Tensor]:
    """Returns the op's results from plain torch, which needs no saved gates for its gradient."""
    states = reference.gru_layer(*arguments[:-1])
    return states, states.new_empty(0)


gru_layer = define(
    "gru_layer", _forward, _empty_results, _gradients, _setup_context, _by_reference, cpu_only=True
)
_backward_op = define("_gru_layer_backward", _backward, _empty_gradients)
