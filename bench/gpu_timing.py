"""Checks and times each GPU row on both back ends, and prints a line of JSON for each."""

import argparse
import json
import statistics
import sys
import time
from typing import NamedTuple

import torch

import pipeops
from gpu_rows import WORKLOADS, rows
from harness.result import Result, Targets, Timing
from harness.verdict import judge
from known_misses import KNOWN_MISSES

# Hopper does this many of each in one clock of one multiprocessor.
_FLOPS, _EXPONENTIALS = 256, 16
_MOST_FOR_TRITON = 2  # as a multiple of CUDA's time
_ROUNDS = 5


def timed_rounds(call):
    """Returns a call's time in each of a few rounds, in which calls queue up as in a model."""

    def run(count):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    run(1)
    count = min(max(int(0.05 / run(1)), 1), 50)
    return [run(count) for _ in range(_ROUNDS)]


def check(row):
    """Checks the last signal of the full call against the float64 reference."""
    part = (slice(-1, None), ..., slice(row.checked_length))
    inputs = [
        (tensor[part] if index in row.batched else tensor).double()
        for index, tensor in enumerate(row.inputs)
    ]
    ours = row.call(*row.inputs)
    with pipeops.use_backend("reference"):
        wanted = row.call(*inputs)
    for got, right in [(ours, wanted)] if torch.is_tensor(ours) else zip(ours, wanted, strict=True):
        error = ((got[part] - right).norm() / right.norm()).item()
        assert error <= row.tolerance, f"relative error {error:.2g}"


class Rates(NamedTuple):
    copy_bytes_a_second: float
    multiprocessor_clocks_a_second: float

    def floor_seconds(self, row):
        return max(
            row.moved_bytes / self.copy_bytes_a_second,
            row.flops / _FLOPS / self.multiprocessor_clocks_a_second,
            row.exponentials / _EXPONENTIALS / self.multiprocessor_clocks_a_second,
        )


def measure_rates(dry_run=False):
    clocks = 1e9
    if not dry_run:
        card = torch.cuda.get_device_properties(0)
        clocks = card.multi_processor_count * card.clock_rate * 1e3
    block = torch.rand(1 << 20) if dry_run else torch.rand(1 << 28, device="cuda")
    return Rates(2 * block.nbytes / statistics.median(timed_rounds(block.clone)), clocks)


def measure(row, rates, dry_run=False):
    """Returns a row's result, and the rounds of our first back end if it ran."""
    first, second = ("cpu", "reference") if dry_run else ("cuda", "triton")
    rounds, failures = {}, {}
    for name in (first, second, *row.rivals):
        try:
            if name in row.rivals:
                rounds[name] = timed_rounds(row.rival(name))
            else:
                with pipeops.use_backend(name):
                    check(row)
                    rounds[name] = timed_rounds(lambda: row.call(*row.inputs))
        except Exception as error:  # The other figures are still worth having.
            failures[name] = f"{type(error).__name__}: {error}"[:500]
    timings = {name: Timing(statistics.median(times)) for name, times in rounds.items()}
    result = Result(
        section="gpu",
        work=row.name,
        ours=timings.get(first),
        targets=Targets(
            ratio_against=row.speed_up,
            most_of_floor=row.most_of_floor,
            most_for_variants=_MOST_FOR_TRITON,
        ),
        rivals={name: timings[name] for name in row.rivals if name in timings},
        variants={second: timings[second]} if second in timings else {},
        failures=failures,
        floor_seconds=rates.floor_seconds(row),
        stronger_rival=row.stronger_rival,
    )
    return result, rounds.get(first)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument(
        "--share",
        type=int,
        nargs=2,
        default=(0, 1),
        metavar=("I", "N"),
        help="every Nth workload from the Ith, beside other work: targets are not judged",
    )
    arguments = parser.parse_args()
    dry_run, (first, shares) = arguments.dry_run, arguments.share
    is_judged = shares == 1 and not dry_run
    torch.manual_seed(0)
    rates = measure_rates(dry_run)
    print(json.dumps(rates._asdict()), flush=True)
    failed = False
    for workload in range(first, len(WORKLOADS), shares):
        for row in rows(workload, dry_run):
            result, _ = measure(row, rates, dry_run)
            faults = judge(result, KNOWN_MISSES).faults
            if result.failures or (faults and is_judged):
                failed = True
            print(json.dumps({"result": result.to_json(), "faults": faults}), flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
