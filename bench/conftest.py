"""`pytest bench --benchmark`: times pipeops beside its rivals and holds it to its targets."""

import json
import platform
from dataclasses import asdict
from pathlib import Path

import pytest
import torch

import pipeops
import timing
from race import Result
from support.resources import using_threads

_RESULTS = pytest.StashKey[dict[str, list]]()


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="time pipeops beside its rivals")
    parser.addoption("--results", default="results.json", help="where the timings are written")


def pytest_configure(config):
    config.stash[_RESULTS] = {"cpu": [], "growth": [], "gpu": []}


@pytest.fixture
def results(request, tmp_path_factory, monkeypatch):
    """The lists to which a test adds its figures."""
    if not request.config.getoption("--benchmark"):
        pytest.skip("timings run only with --benchmark")
    monkeypatch.chdir(tmp_path_factory.getbasetemp())  # fCWT keeps its FFTW plans here
    timing.keep_freed_memory()
    torch.manual_seed(0)
    return request.config.stash[_RESULTS]


@pytest.fixture(scope="module")
def lanes():
    processes = timing.Lanes()
    yield processes
    processes.close()


@pytest.fixture
def race(request, results, lanes):
    """Call it with the work's name, our side and the rivals by name, after checking our answer.

    A side is a picklable function that sets itself up and returns its call, or that and the share
    of our work that the call does. With `cold`, a list of packages to import beforehand, first
    calls are timed. A miss whose `cause` is given is an expected failure, but is published.
    """

    def run(work, ours, rivals, *, threads=None, cold=None, cost=None, cause=None, **targets):
        section = request.module.__name__.removeprefix("test_")
        sides, shares, missing = {}, {}, {}
        with using_threads(threads or torch.get_num_threads()):
            for name, side in {"pipeops": ours, **rivals}.items():
                set_up, shares[name] = side if isinstance(side, tuple) else (side, 1)
                try:
                    sides[name] = (
                        timing.first_call(set_up, cold) if cold else lanes.take_up(name, set_up)
                    )
                except ImportError as error:
                    missing[name] = str(error)
            if not cold:
                watched = sides if targets.get("memory_share") else ["pipeops"] * bool(cost)
                sides = lanes.measure(sides, 4 if targets["target"] > 1 else 1, watched)
            floor = cost and cost.floor()
        scaled = {
            name: each._replace(seconds=each.seconds / shares[name]) for name, each in sides.items()
        }
        own = scaled.pop("pipeops")
        result = Result(section, work, own, floor=floor, rivals=scaled, missing=missing, **targets)
        results["cpu"].append(result)
        if faults := result.faults():
            if cause and not result.missing:
                pytest.xfail(cause)
            pytest.fail(f"{work}: {'; '.join(faults)}", pytrace=False)

    return run


def pytest_terminal_summary(terminalreporter, config):
    results = config.stash[_RESULTS]
    if not any(results.values()):
        return
    setting = (
        f"Measured on {torch.get_num_threads()} threads with the {pipeops.instruction_set()} "
        f"kernels, torch {torch.__version__} and Python {platform.python_version()}."
    )
    terminalreporter.section(setting)
    for line in (line for result in results["cpu"] for line in result.lines()):
        terminalreporter.write_line(line)
    for figures in results["growth"] + results["gpu"]:
        terminalreporter.write_line(json.dumps(figures))
    path = Path(config.invocation_params.dir, config.getoption("--results"))
    path.write_text(json.dumps({"setting": setting, **results}, default=asdict, indent=1))
    terminalreporter.write_line(f"Written to {path}; bench/publish.py puts them in the docs.")
