from contextlib import contextmanager

import pytest
import torch
from hypothesis import HealthCheck, settings

import pipeops

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

KERNELS = [f"cpu-{name}" for name in pipeops.instruction_sets()]


@contextmanager
def _running_on(name):
    backend, _, instructions = name.partition("-")
    with (
        pipeops.use_backend(backend),
        pipeops.use_instruction_set(instructions or pipeops.instruction_set()),
    ):
        yield name


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=KERNELS)
def kernels(request):
    """Each compiled back end and instruction set that this machine has."""
    with _running_on(request.param):
        yield request.param


@pytest.fixture(params=[*KERNELS, "reference"])
def backend(request):
    """The kernels, and the reference too."""
    with _running_on(request.param):
        yield request.param
