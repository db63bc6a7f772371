"""What the Triton kernels share.

Run-time loops are written with ``while``, which Triton 3.6's interpreter needs. Programs are
numbered along one axis, the only one without a limit of 65,535, and in 64 bits.
"""

from typing import Any

import triton
import triton.language as tl


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    if programs >= 2**31:
        raise ValueError(
            f"the input needs {programs} Triton programs, over 2^31; pass a smaller batch"
        )
    if programs:
        kernel[(programs,)](*arguments, **constants)


def ceil_div(count: int, each: int) -> int:
    """``triton.cdiv`` takes microseconds, which add up before a small launch."""
    return -(-count // each)


def block_size(count: int, most: int, least: int = 1) -> int:
    """The power of two that covers ``count``, within the limits."""
    return min(max(1 << max(count - 1, 0).bit_length(), least), most)


@triton.jit
def program(middle: tl.tensor, inner: tl.tensor) -> tl.tensor:
    """This program's three indices, the last varying fastest."""
    number = tl.program_id(0).to(tl.int64)
    return number // inner // middle, number // inner % middle, number % inner
