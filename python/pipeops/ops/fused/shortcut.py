"""Chooses between a kernel and the torch that it stands in for."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pipeops.ops._backend import AUTO, choice, wants_reference
from pipeops.ops._library import is_plain_eager


def takes_kernel(*tensors: Tensor | None) -> bool:
    given = [each for each in tensors if each is not None]
    first = given[0]
    return (
        is_plain_eager(given)
        and first.dtype in (torch.float32, torch.float64)
        and all(each.is_cpu and each.dtype == first.dtype for each in given)
        and first.numel() > 0
        and choice.name in (AUTO, "cpu")
        and not wants_reference(first)
    )


def is_untouched(layer: nn.Module, kind: type) -> bool:
    """Whether a layer is just of that kind, with no hook to notice if it is not called."""
    return type(layer) is kind and not (
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or nn.modules.module._has_any_global_hook()
    )


def dense_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(-1) == 1 else tensor.clone(memory_format=torch.contiguous_format)


def shortcut(
    plain: Callable[..., Tensor],
    forward: Callable[..., Sequence[Tensor | None]],
    backward: Callable[..., Sequence[Tensor | None]],
) -> Callable[..., Tensor]:
    """``plain(*tensors)``, through kernels where they apply. The caller checks the shapes.

    ``forward(training, *tensors)`` gives the result and then whatever else is to be kept, and
    ``backward(grad, *tensors, *kept)`` a gradient for each tensor.
    """

    def record(ctx: Any, *tensors: Tensor | None) -> Tensor | None:
        result, *kept = forward(True, *tensors)
        ctx.save_for_backward(*tensors, *kept)
        return result

    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        needed, saved = ctx.needs_input_grad, ctx.saved_tensors
        if not torch.is_grad_enabled() and takes_kernel(grad):
            found = backward(grad, *saved)
            return tuple(each if need else None for each, need in zip(found, needed, strict=True))
        recording = torch.is_grad_enabled()
        with torch.enable_grad():
            # Views, so that an input which comes from another gets only its own share.
            tensors = [
                each if each is None else each.view_as(each) for each in saved[: len(needed)]
            ]
            leaves: Any = [each for each, need in zip(tensors, needed, strict=True) if need]
            grads = iter(torch.autograd.grad(plain(*tensors), leaves, grad, create_graph=recording))
        return tuple(next(grads) if need else None for need in needed)

    methods = {"forward": staticmethod(record), "backward": staticmethod(gradients)}
    recorded: Any = type(
        f"pipeops_{plain.__name__.removeprefix('plain_')}", (torch.autograd.Function,), methods
    )

    def call(*tensors: Tensor | None) -> Any:
        if not takes_kernel(*tensors):
            return plain(*tensors)
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors):
            return recorded.apply(*tensors)
        return forward(False, *tensors)[0]

    return call
