"""Loads the compiled CPU kernels for the best instruction set."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

# torch comes first, so that the extension shares its OpenMP runtime.
import torch

_TYPES = {torch.float32: "float32", torch.float64: "float64", torch.bfloat16: "bfloat16"}


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"pipeops._cpu_{name}")


def instruction_sets() -> list[str]:
    """Returns the instruction sets that this machine can run, from narrowest to widest.

    Example:
        >>> pipeops.instruction_sets()[0]
        'baseline'
    """
    return _load("baseline").instruction_sets()


def _load_supported(name: str) -> ModuleType:
    if name not in instruction_sets():
        raise ValueError(
            f"instruction set {name!r} is not available on this CPU; "
            f"choose one of {', '.join(instruction_sets())}"
        )
    return _load(name)


load_error: str | None = None
try:
    _module = _load_supported(os.environ.get("PIPEOPS_INSTRUCTION_SET") or instruction_sets()[-1])
except ImportError as error:
    load_error = str(error)
else:
    # A forked child inherits OpenMP's record of its threads but not the threads, and would wait for
    # them for ever. Once they are ended, parent and child each start their own when they need them.
    os.register_at_fork(before=_module.end_idle_threads)


def instruction_set() -> str | None:
    """Returns the instruction set in use, or None if the extension did not load.

    Example:
        >>> pipeops.instruction_set() in pipeops.instruction_sets()
        True
    """
    return None if load_error else _module.__name__.removeprefix("pipeops._cpu_")


@contextmanager
def use_instruction_set(name: str) -> Iterator[None]:
    """Runs the CPU kernels of the whole process with one of ``instruction_sets()``.

    Example:
        >>> with pipeops.use_instruction_set("baseline"):
        ...     pipeops.instruction_set()
        'baseline'
    """
    global _module
    chosen = _load_supported(name)
    previous, _module = _module, chosen
    try:
        yield
    finally:
        _module = previous


def lanes(dtype: torch.dtype) -> int:
    """Returns how many float32 or float64 values a SIMD vector holds."""
    return _module.vector_bytes // dtype.itemsize


def run(kernel: str, dtype: torch.dtype, *arguments: Any) -> None:
    """Runs a kernel for tensors of this type, on torch's threads."""
    if load_error:
        raise RuntimeError(f"the CPU kernels did not load ({load_error}); reinstall pipeops")
    getattr(getattr(_module, _TYPES[dtype]), kernel)(*arguments, torch.get_num_threads())


def with_huge_pages(tensor: torch.Tensor) -> torch.Tensor:
    """Asks the system to back a large, still unwritten tensor with huge pages, and returns it.

    With ordinary pages, the faults on first writing an output can take longer than the kernel.
    """
    if tensor.nbytes >= 4 << 20 and tensor.is_cpu and not load_error:
        _module.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


# glibc gives a large block back to the system when it is freed, and a network then spends up to
# half of its time faulting the same memory in again. It raises its threshold for that to the
# largest block freed so far, up to 32 MB (see mallopt(3)). Freeing such a block here, unwritten,
# takes it to where any program with large arrays ends up. Thresholds that a user has set stay.
torch.UntypedStorage(31 << 20, device="cpu")
