"""Gives each side a process, since their thread pools and heaps would move each other's times."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from harness import worker

# A new process is forked from a server that has only imported these, so it starts at once.
_PRELOADED = ["torch", "pipeops.nn", "pytest", "scipy.fft", "timm"]


class Process:
    """A new process, in which the functions of `worker` run."""

    def __init__(self, threads, *, tune_allocator):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self._executor = ProcessPoolExecutor(1, context, worker.start, (threads, tune_allocator))

    def run(self, function, *arguments):
        return self._executor.submit(function, *arguments).result()

    def close(self):
        self._executor.shutdown()


class RivalProcesses:
    """Keeps each rival's process from row to row, so that it imports and compiles only once."""

    def __init__(self):
        self._processes = {}

    def get(self, name, threads):
        if (name, threads) not in self._processes:
            self._processes[name, threads] = Process(threads, tune_allocator=True)
        return self._processes[name, threads]

    def discard(self, name, threads):
        self._processes.pop((name, threads)).close()

    def close(self):
        for process in self._processes.values():
            process.close()
