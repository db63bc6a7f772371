"""When the dense kernels may stand in for torch's operators."""

import torch
from torch import Tensor

from pipeops.ops import _extension
from pipeops.ops._backend import wants_reference
from pipeops.ops._torch_private import has_storage, is_observed

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def is_eager() -> bool:
    """A traced or compiled graph keeps torch's operators, so that it can run anywhere."""
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing())  # type: ignore[attr-defined]


def suit_kernels(first: Tensor, *others: Tensor | None) -> bool:
    """Returns whether these are ordinary float32 tensors, in an ordinary eager call on the CPU."""
    if not is_eager():
        return False
    for tensor in (first, *others):
        if tensor is not None and not (
            type(tensor) in _PLAIN_TYPES
            and tensor.dtype is torch.float32
            and tensor.is_cpu
            and has_storage(tensor)
            and not (tensor.is_nested or tensor.is_neg())
            and tensor.numel()
        ):
            return False
    if wants_reference(first, cpu_only=True) or torch.is_autocast_enabled("cpu") or is_observed():
        return False
    # The baseline kernels have narrow vectors and no fused multiply-add, so torch's are faster.
    return _extension.load_error is None and _extension.lanes(torch.float32) >= 8


def suits_gradient_kernel(grad: Tensor) -> bool:
    """Gradients are enabled during backward only when a second derivative will be taken."""
    return not torch.is_grad_enabled() and suit_kernels(grad)
