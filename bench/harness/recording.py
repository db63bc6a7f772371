"""Hands pytest-benchmark the times that were measured in another process, or on a GPU."""

import platform
from importlib import metadata

import torch

import pipeops

# The packages whose versions are saved with the figures.
_PACKAGES = (
    *("pipeops", "torch", "fcwt", "jax", "numba", "onnxruntime", "transformers", "mambapy"),
    *("torchvision", "PyWavelets", "ptwt", "ssqueezepy", "fast-vmdpy", "vmdpy", "vmdrs-py"),
)


class Stopwatch:
    """The plugin's timer. It reads the time that was last set, and is then zero again.

    The plugin reads its timer before and after a round, and records the difference. So a round
    that only sets a measured time is recorded as exactly that time, with no pipe in it.
    """

    def __init__(self):
        self._seconds = 0.0

    def set(self, seconds):
        self._seconds = seconds

    def read(self):
        seconds, self._seconds = self._seconds, 0.0
        return seconds


STOPWATCH = Stopwatch()


def record(benchmark, result, rounds):
    """Makes our side's `rounds` the benchmark's times, and the whole result its extra info."""
    benchmark.group = result.section
    benchmark.extra_info.update(result.to_json())
    remaining = iter(rounds)
    benchmark.pedantic(lambda: STOPWATCH.set(next(remaining)), rounds=len(rounds))


def describe_machine(machine_info):
    """Replaces the plugin's description by one with no host name, and with what sets the speed."""
    versions = {}
    for name in _PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    processor = machine_info["cpu"].get("brand_raw", platform.machine())
    machine_info.clear()
    machine_info.update(
        processor=processor,
        system=platform.system(),
        threads=torch.get_num_threads(),
        instruction_set=pipeops.instruction_set(),
        python_version=platform.python_version(),
        versions=versions,
    )
    if torch.cuda.is_available():
        machine_info["gpu"] = torch.cuda.get_device_name()
