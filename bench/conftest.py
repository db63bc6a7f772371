"""`pytest bench --benchmark`: times pipeops beside its rivals and holds it to its targets."""

import pytest
import torch

import pipeops
from race import Result, run_race, table

_RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="time pipeops beside its rivals")


def pytest_configure(config):
    config.stash[_RESULTS] = []
    if config.getoption("--benchmark") and not config.pluginmanager.hasplugin("benchmark"):
        raise pytest.UsageError('pytest-benchmark is missing: pip install ".[bench]"')


@pytest.fixture
def race(request, tmp_path_factory, monkeypatch):
    """Call it with the work's name, our function and the rivals, after checking our answer."""
    if not request.config.getoption("--benchmark"):
        pytest.skip("timings run only with --benchmark")
    monkeypatch.chdir(tmp_path_factory.getbasetemp())  # fCWT keeps its FFTW plans here
    torch.manual_seed(0)

    def run(work, ours, rivals, **targets):
        result = run_race(request.getfixturevalue("benchmark"), work, ours, rivals, **targets)
        request.config.stash[_RESULTS].append(result)
        if faults := result.faults():
            pytest.fail(f"{work}: {'; '.join(faults)}", pytrace=False)

    return run


def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash[_RESULTS]:
        terminalreporter.section(
            f"medians on {torch.get_num_threads()} threads, {pipeops.instruction_set()}, "
            f"torch {torch.__version__}"
        )
        for line in table(results):
            terminalreporter.write_line(line)
