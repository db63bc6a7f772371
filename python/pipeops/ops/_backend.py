"""Chooses between the compiled kernels and the plain-torch references."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.autograd import forward_ad

from pipeops.ops import _extension

_NAMES = ("cpu", "cuda", "triton", "reference")


class _Choice(threading.local):
    def __init__(self) -> None:
        self.forced: str | None = None


_choice = _Choice()
_warned = False


def backends() -> dict[str, str | None]:
    """Every back end's name, with the reason it cannot be used, or None if it can."""
    error = _extension.load_error
    no_gpu_kernels = "this release has no GPU kernels"
    return {
        "cpu": error and f"the compiled extension did not load: {error}",
        "cuda": no_gpu_kernels,
        "triton": no_gpu_kernels,
        "reference": None,
    }


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Forces this thread's operators onto one back end, or raises with the cause."""
    if name not in _NAMES:
        raise ValueError(f"unknown back end {name!r}; choose one of {', '.join(_NAMES)}")
    if cause := backends()[name]:
        raise RuntimeError(f"back end {name!r} is not available: {cause}")
    previous, _choice.forced = _choice.forced, name
    try:
        yield
    finally:
        _choice.forced = previous


def wants_reference(tensor: torch.Tensor) -> bool:
    """Whether a call on this tensor goes to the reference rather than the custom op."""
    has_kernels = tensor.is_cpu or tensor.is_meta
    if _choice.forced == "cpu" and not has_kernels:
        raise ValueError(
            f"back end 'cpu' was forced, but the input is on {tensor.device}; "
            "move it to the CPU or leave use_backend()"
        )
    if _choice.forced:
        return _choice.forced == "reference"
    if _extension.load_error:
        if not torch.compiler.is_compiling():
            _warn_once()
        return True
    # A custom op has no forward-mode rule: torch would give a tangent of zero.
    transformed = forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    return transformed or not has_kernels


def _warn_once() -> None:
    global _warned
    if not _warned:
        _warned = True
        warnings.warn(f"pipeops is using its slow reference: {backends()['cpu']}", stacklevel=4)
