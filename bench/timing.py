"""Times a call, in a process of its own."""

import ctypes
import importlib
import multiprocessing
import platform
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import torch

from race import Timing
from support.resources import peak_growth_mb

_GLIBC = platform.libc_ver()[0] == "glibc"
_SLOW, _BUDGET = 1.0, 0.25  # seconds


def keep_freed_memory(largest=32 << 20):
    """Holds glibc's allocator in the state that it reaches once it has freed so large a block.

    That is the largest that it ever keeps. Left alone, its state moves some times threefold.
    """
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, largest)
        ctypes.CDLL(None).mallopt(trim_threshold, 2 * largest)


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _settle_threads():
    """Linux can leave new threads on one core for a second, where each waits out the other."""
    values, deadline = torch.ones(1 << 17), time.perf_counter() + 3
    while min(seconds_of(values.neg_) for _ in range(3)) > 1e-3 and time.perf_counter() < deadline:
        pass


def typical_seconds(call, budget):
    """The median of warm calls that fill `budget` seconds, or the quicker of two slow ones."""
    first, second = seconds_of(call), seconds_of(call)
    if second > _SLOW:
        return min(first, second)
    for _ in range(min(int(budget / 4 / second), 200)):
        call()
    rounds = min(max(int(budget / second), 2), 5000)
    return statistics.median([second, *(seconds_of(call) for _ in range(rounds))])


_call = None  # in a side's own process


def _take_up(set_up, threads):
    global _call
    torch.set_num_threads(threads)
    _call = set_up()


def _time(budget):
    _settle_threads()
    return typical_seconds(_call, budget)


def _put_down(with_memory):
    global _call
    peak_mb = peak_growth_mb(_call) if with_memory and _GLIBC else None
    _call = None
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
    return peak_mb


def _cold(set_up, threads, packages):
    torch.set_num_threads(threads)
    for name in packages:
        importlib.import_module(name)
    _settle_threads()
    return seconds_of(lambda: set_up()())


def _process():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "scipy.fft"])
    return ProcessPoolExecutor(1, context, keep_freed_memory)


def first_call(set_up, packages):
    """Setting up and calling once, after the imports: the best of three fresh processes."""

    def once():
        with _process() as process:
            return process.submit(_cold, set_up, torch.get_num_threads(), packages).result()

    return Timing(min(once() for _ in range(3)))


class Lanes:
    """A process for each side, since their thread pools and heaps move each other's times."""

    def __init__(self):
        self._processes = {}

    def _run(self, name, *work):
        if name not in self._processes:
            self._processes[name] = _process()
        return self._processes[name].submit(*work).result()

    def take_up(self, name, set_up):
        self._run(name, _take_up, set_up, torch.get_num_threads())

    def measure(self, names, turns=1, with_memory=()):
        """Each side's best median. They take turns, since a machine can be slow for seconds."""
        seconds = {name: self._run(name, _time, _BUDGET) for name in names}
        quick = [name for name in names if seconds[name] < _BUDGET / 2]
        # One side alone gets no further turns, which would favour it.
        for name in quick * (turns - 1) * (len(quick) > 1):
            seconds[name] = min(seconds[name], self._run(name, _time, _BUDGET))
        return {
            name: Timing(seconds[name], self._run(name, _put_down, name in with_memory))
            for name in names
        }

    def close(self):
        for process in self._processes.values():
            process.shutdown()
