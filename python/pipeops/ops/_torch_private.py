"""Every use of a private torch name. Check this file first when a new torch release breaks us."""

import torch
from torch.autograd import forward_ad


def in_forward_mode() -> bool:
    """Returns whether forward-mode differentiation, such as ``torch.func.jvp``, is under way.

    The public ``forward_ad.unpack_dual`` answers for one tensor at a time, and cannot see the
    tangent of a tensor that another ``torch.func`` transform has wrapped.
    """
    return forward_ad._current_level >= 0


def in_func_transform() -> bool:
    """Returns whether a ``torch.func`` transform, such as ``grad`` or ``vmap``, is under way.

    ``torch.func.grad`` refuses the gradient formula of a custom op, and torch has no public way
    to ask whether a transform is active.
    """
    return torch._C._are_functorch_transforms_active()


def is_observed() -> bool:
    """Returns whether a tool is recording the operators that run, or the tensors that they save.

    Such a tool expects torch's own operators. A FLOP counter knows no others, and activation
    checkpointing runs a child again during backward, and requires it to save the same tensors.
    """
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(False)
    return hooks is not None or torch._C._len_torch_dispatch_stack() > 0


def has_storage(tensor: torch.Tensor) -> bool:
    """Returns False for a sparse tensor, a batch of gradients, and autograd's symbolic zeros."""
    return torch._C._has_storage(tensor) and not tensor._is_zerotensor()
