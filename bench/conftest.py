"""`pytest bench --benchmark` times pipeops beside its rivals, and holds it to its targets."""

import os
from contextlib import closing

# Inductor would otherwise start its compiling processes in the background, while a side is timed.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("HF_HUB_OFFLINE", "1")

import pytest
import torch

from harness import recording
from harness.processes import RivalProcesses
from harness.race import race_first_calls, race_warm_calls
from harness.result import Result
from harness.tables import printed_lines
from harness.verdict import judge
from known_misses import KNOWN_MISSES

_RESULTS = pytest.StashKey[list[Result]]()
_TURNS = 3
_ATTEMPTS = 2  # A shared machine can be slow for a whole row, so one that fails is raced again.


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="time pipeops beside its rivals")


def pytest_configure(config):
    config.stash[_RESULTS] = []
    if config.getoption("--benchmark", False) and not config.pluginmanager.hasplugin("benchmark"):
        raise pytest.UsageError('--benchmark needs pytest-benchmark; run pip install ".[bench]"')


def pytest_itemcollected(item):
    if item.config.getoption("--benchmark", False):
        item.add_marker(pytest.mark.benchmark(timer=recording.STOPWATCH.read))
    else:
        item.add_marker(pytest.mark.skip(reason="timings run only with --benchmark"))


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(machine_info):
    recording.describe_machine(machine_info)


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_commit_info(commit_info):
    commit_info["project"] = "pipeops"  # The plugin may take it from the checkout's path.


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_json(output_json):
    for entry in output_json["benchmarks"]:
        entry["params"] = None  # A case is not JSON, and the row's name says all that it holds.


@pytest.fixture(autouse=True)
def _seeded_in_a_temporary_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.getbasetemp())  # fCWT keeps its FFTW plans here.
    torch.manual_seed(0)


@pytest.fixture
def report(request, benchmark):
    """A function that records a result with our side's times, and then gives its verdict."""

    def record_and_judge(result, rounds):
        request.config.stash[_RESULTS].append(result)
        if result.ours is not None:
            recording.record(benchmark, result, rounds)
        verdict = judge(result, KNOWN_MISSES)
        if verdict.faults:
            pytest.fail(f"{result.work}: {'; '.join(verdict.faults)}", pytrace=False)
        if verdict.excused:
            pytest.xfail("; ".join(verdict.excused))

    return record_and_judge


@pytest.fixture(scope="module")
def rival_processes():
    with closing(RivalProcesses()) as processes:
        yield processes


@pytest.fixture
def race(request, report, rival_processes):
    """A function that runs one row, once the test has checked our answer.

    It takes the row's name, a picklable function that sets our side up and returns its call, and
    each `Rival` by name. With `first_call_imports`, first calls are timed after those imports.
    Other keywords are fields of the `Result`.
    """

    def run(work, ours, rivals, *, targets, threads=None, first_call_imports=None, **fields):
        threads = threads or torch.get_num_threads()
        has_target = targets.ratio is not None or bool(targets.ratio_against)
        for _ in range(_ATTEMPTS):
            if first_call_imports:
                measured = race_first_calls(ours, rivals, first_call_imports, threads=threads)
            else:
                measured = race_warm_calls(
                    ours,
                    rivals,
                    rival_processes,
                    threads=threads,
                    turns=_TURNS if has_target else 1,
                    with_memory=has_target,
                )
            result = Result(
                section=request.module.__name__.removeprefix("test_"),
                work=work,
                ours=measured.ours.timing(),
                targets=targets,
                rivals={name: side.timing() for name, side in measured.rivals.items()},
                failures=measured.failures,
                **fields,
            )
            if result.failures or not judge(result, KNOWN_MISSES).faults:
                break
        report(result, measured.ours.rounds)

    return run


def pytest_terminal_summary(terminalreporter, config):
    if config.stash[_RESULTS]:
        terminalreporter.section("pipeops beside its rivals")
    for result in config.stash[_RESULTS]:
        for line in printed_lines(result):
            terminalreporter.write_line(line)
