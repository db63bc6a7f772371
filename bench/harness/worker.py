"""What runs inside a side's own process: it holds one call, and times it when asked."""

import ctypes
import importlib
import os
import platform
import time

import torch

from harness import timing
from harness.answers import sample_of
from support.resources import peak_growth_mb

_HAS_GLIBC = platform.libc_ver()[0] == "glibc"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGEST_KEPT_BLOCK = 32 << 20

_call = None


def start(threads, tune_allocator):
    """Prepares a new process."""
    if threads == 1 and hasattr(os, "sched_setaffinity"):
        # JAX has no setting for its threads, but counts the cores that it may use.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(threads)
    if tune_allocator and _HAS_GLIBC:
        # Freed blocks are kept for the next call, which then touches no fresh pages. This is the
        # best state that glibc reaches by itself, once it has freed a block of the largest size.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT_BLOCK)


def prepare(set_up):
    """Sets a call up and warms it. Returns a sample of its first answer, and its quickest time."""
    global _call
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    _call = set_up()
    started = time.perf_counter()
    answer = sample_of(_call())
    first = time.perf_counter() - started
    assert torch.get_num_threads() == threads, "this side changed torch's number of threads"
    return answer, min(first, timing.warm_up_threads(_call))


def take_turn(estimate):
    return timing.timed_rounds(_call, estimate)


def peak_mb():
    return peak_growth_mb(_call) if _HAS_GLIBC else None


def release():
    """Drops the call, and gives its memory back to the system."""
    global _call
    _call = None
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def first_call(set_up, packages):
    """Returns a sample of the answer, and the time to set up and call once after the imports."""
    for name in packages:
        importlib.import_module(name)
    timing.warm_up_threads(torch.ones(1 << 16).neg_)
    torch.manual_seed(0)
    started = time.perf_counter()
    answer = set_up()()
    seconds = time.perf_counter() - started
    return sample_of(answer), seconds
