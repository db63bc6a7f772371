"""Times each network's default training on `cwru`, beside an earlier release of pipeops.

Both sides run `pipeops train` from start to exit, for all of the recipe's epochs, on the CPU. The
results go to bench/results/training.json, from which publish.py makes their table.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pipeops
from harness.result import Result, Targets, Timing
from harness.tables import printed_lines
from harness.verdict import judge
from known_misses import KNOWN_MISSES
from publish import TRAINING_RESULTS

_NETWORKS = ("cnn-gru", "cnn-mamba", "sg-lvit")
_TARGET = 2
_MEMORY_NOISE = 0.02  # Two runs of one release differ by this share of their peak.


def _timed_training(python, manifest, model, epochs):
    """Returns the time and peak memory of one training, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "model"
        command = [python, "-m", "pipeops", "train", manifest, "--model", model, "--out", out]
        # With this much patience neither side stops early, so both take the same steps.
        command += ["--window", "0.25", "--device", "cpu", "--set", f"patience={epochs}"]
        started = time.perf_counter()
        process = subprocess.Popen(command)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            raise RuntimeError(f"{python} could not train {model}; its message is above")
        history = json.loads((out / "config.json").read_text("utf-8"))["training"]["history"]
    if len(history) != epochs:
        raise RuntimeError(f"{python} trained {model} for {len(history)} epochs, not {epochs}")
    return Timing(seconds, usage.ru_maxrss / 1024)


def race(manifest, earlier_python, model, turns):
    """The sides take turns, and each keeps its quickest run."""
    command = [earlier_python, "-c", "import pipeops; print(pipeops.__version__)"]
    rival = f"pipeops {subprocess.check_output(command, text=True).strip()}"
    epochs, runs = pipeops.models.recipe(model).epochs, {sys.executable: [], earlier_python: []}
    for _ in range(turns):
        for python, timings in runs.items():
            timings.append(_timed_training(python, manifest, model, epochs))
    ours, theirs = (min(timings, key=lambda timing: timing.seconds) for timings in runs.values())
    return Result(
        section="training",
        work=f"pipeops train, {model} on cwru, {epochs} epochs",
        ours=ours,
        rivals={rival: theirs},
        targets=Targets(ratio=_TARGET, most_mb=(1 + _MEMORY_NOISE) * theirs.peak_mb),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="cwru's manifest, which docs/accuracy.md describes")
    parser.add_argument("python", help="the Python of a venv that has the earlier release")
    parser.add_argument("--turns", type=int, default=2, help="runs of each side (default: 2)")
    arguments = parser.parse_args()
    results = [
        race(arguments.manifest, arguments.python, model, arguments.turns) for model in _NETWORKS
    ]
    entries = [{"extra_info": result.to_json()} for result in results]
    TRAINING_RESULTS.write_text(json.dumps({"benchmarks": entries}, indent=1) + "\n", "utf-8")
    faults = [fault for result in results for fault in judge(result, KNOWN_MISSES).faults]
    print(*(line for result in results for line in printed_lines(result)), *faults, sep="\n")
    sys.exit(bool(faults))
