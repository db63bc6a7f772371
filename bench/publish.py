"""Rewrites the docs' tables and the README's chart from the raw results of pytest-benchmark.

It reads cpu.json and training.json in bench/results, and gpu.json if there is one. A table is the
text between `<!-- NAME -->` and `<!-- end -->`. One that has no results is left as it is.
"""

import argparse
import json
import re
from pathlib import Path

from harness import chart, tables
from harness.result import Result
from known_misses import KNOWN_MISSES

ROOT = Path(__file__).resolve().parents[1]
CPU_RESULTS, GPU_RESULTS, TRAINING_RESULTS = (
    ROOT / f"bench/results/{name}.json" for name in ("cpu", "gpu", "training")
)
PAGES = ("README.md", "docs/speed.md", "docs/gpu.md")
_OPERATORS = ("cwt", "scan", "deform", "vmd")
_CPU_SECTIONS = (*_OPERATORS, "layers", "models", "compat", "commands")


def results_in(raw, *sections):
    """Returns the results of these sections, in that order."""
    results = [Result.from_json(entry["extra_info"]) for entry in raw["benchmarks"]]
    chosen = [result for section in sections for result in results if result.section == section]
    for result in chosen:
        if result.failures:
            # Its ratio would be against less than the strongest rival, or against a wrong answer.
            raise ValueError(f"{result.work} cannot be published: {result.failures}")
    return chosen


def _setting(machine):
    return (
        f"Measured on {machine['threads']} threads of an {machine['processor']} with the "
        f"{machine['instruction_set']} kernels."
    )


def _versions(machine):
    packages = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"Python {machine['python_version']}, {packages}."


def cpu_blocks(raw):
    """Returns the text of each block that comes from a run on the CPU."""
    everything = results_in(raw, *_CPU_SECTIONS)
    without_target = [result for result in everything if result.targets.ratio is None]

    def races(*sections):
        results = [result for result in results_in(raw, *sections) if result not in without_target]
        return tables.races(results, KNOWN_MISSES)

    return {
        "setting": _setting(raw["machine_info"]),
        "versions": _versions(raw["machine_info"]),
        "headlines": tables.headlines(everything),
        "operators": races(*_OPERATORS),
        "layers": races("layers"),
        "models": races("models"),
        "compat": races("compat"),
        "untargeted": tables.untargeted(without_target),
        "growth": tables.growth(results_in(raw, "growth")),
    }


def gpu_blocks(raw):
    return {"gpu": tables.gpu(results_in(raw, "gpu"), KNOWN_MISSES)}


def filled(page, blocks):
    """Returns a page's text with each of these blocks in its place."""

    def replacement(match):
        text = blocks.get(match[1])
        return match[0] if text is None else f"<!-- {match[1]} -->\n\n{text}\n\n<!-- end -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", replacement, page, flags=re.DOTALL)


def read(path):
    return json.loads(path.read_text("utf-8"))


def pages():
    """Returns what each page should hold."""
    cpu, training = read(CPU_RESULTS), results_in(read(TRAINING_RESULTS), "training")
    blocks = cpu_blocks(cpu) | {
        "training": tables.training(training),
        "misses": tables.misses(results_in(cpu, *_CPU_SECTIONS) + training, KNOWN_MISSES),
    }
    if GPU_RESULTS.exists():
        blocks |= gpu_blocks(read(GPU_RESULTS))
    return {ROOT / name: filled((ROOT / name).read_text("utf-8"), blocks) for name in PAGES}


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for path, text in pages().items():
        path.write_text(text, "utf-8")
    headlines = tables.headline_rows(results_in(read(CPU_RESULTS), *_CPU_SECTIONS))
    chart.draw(headlines, ROOT / "docs/speed.svg")
