"""The OpenMP runtime that torch has loaded, which fCWT then shares."""

import ctypes
from contextlib import contextmanager

import torch

_RUNTIME = ctypes.CDLL(torch._C.__file__)
_PAUSE_SOFT = 1


@contextmanager
def keeping_thread_count():
    """fCWT sets the number of threads for the whole runtime, which would slow torch down too."""
    threads = _RUNTIME.omp_get_max_threads()
    try:
        yield
    finally:
        _RUNTIME.omp_set_num_threads(threads)


def stop_idle_threads():
    """Ends torch's idle threads, which would spin for milliseconds on another runtime's cores."""
    _RUNTIME.omp_pause_resource_all(_PAUSE_SOFT)
