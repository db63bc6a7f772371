"""The benchmark's verdicts, and that the docs show its committed results. Nothing here is timed."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def bench(monkeypatch):
    """A function that imports one of the benchmark's modules."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "bench")
    return import_module


def test_the_docs_tables_come_from_the_raw_results(bench):
    for path, text in bench("publish").pages().items():
        assert path.read_text("utf-8") == text, "run python bench/publish.py"


def test_the_raw_results_pass_and_every_known_miss_names_a_row(bench):
    publish, known = bench("publish"), bench("known_misses").KNOWN_MISSES
    rows, trainings = (
        [
            bench("harness.result").Result.from_json(entry["extra_info"])
            for entry in raw["benchmarks"]
        ]
        for raw in map(publish.read, (publish.CPU_RESULTS, publish.TRAINING_RESULTS))
    )
    judge = bench("harness.verdict").judge
    assert [fault for row in rows for fault in judge(row, known).faults] == []
    names = {row.work for row in rows + trainings}
    assert {name.partition(", against ")[0] for name in known} <= names


@pytest.mark.parametrize(
    ("strongest", "least", "faults", "excused"),
    [(2.0, None, 0, 0), (1.9, None, 1, 0), (1.9, 1.5, 0, 1), (1.4, 1.5, 1, 0), (2.5, 1.5, 0, 0)],
)
def test_a_row_is_held_to_its_strongest_rival(bench, strongest, least, faults, excused):
    results, verdicts = bench("harness.result"), bench("harness.verdict")
    result = results.Result(
        section="scan",
        work="row",
        ours=results.Timing(1.0),
        rivals={"weak": results.Timing(50.0), "strong": results.Timing(strongest)},
        targets=results.Targets(ratio=2),
    )
    known = {"row": verdicts.KnownMiss(least, "It is known.")} if least else {}
    verdict = verdicts.judge(result, known)
    assert (len(verdict.faults), len(verdict.excused)) == (faults, excused)
    result.failures["another"] = "it is not installed"
    assert len(verdicts.judge(result, known).faults) == faults + 1
