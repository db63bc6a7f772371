"""Threads and memory."""

import ctypes
import gc
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch


@contextmanager
def using_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _status_mb(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_growth_mb(call):
    """How far one call raises the process's resident memory."""
    if sys.platform != "linux":
        pytest.skip("only Linux can reset a process's peak memory")
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_mb("VmRSS")
    kept = call()  # noqa: F841 (memory is read while the result is alive)
    return max(_status_mb("VmHWM") - before, 0)
