"""Checks and times each GPU row on both back ends, and prints a line of JSON for each."""

import argparse
import json
import statistics
import sys
import time

import torch

import pipeops
from gpu_rows import WORKLOADS, rows

# For each multiprocessor and clock on Hopper.
_FLOPS, _EXPONENTIALS = 256, 16


def seconds(call):
    """The median of a few runs of calls, queued one behind another as in a model."""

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
    return statistics.median(run(count) for _ in range(5))


def check(row):
    """The last signal of the full call, against the float64 reference."""
    part = (slice(-1, None), ..., slice(row.checked_length))
    inputs = [
        (each[part] if i in row.batched else each).double() for i, each in enumerate(row.inputs)
    ]
    ours = row.call(*row.inputs)
    with pipeops.use_backend("reference"):
        wanted = row.call(*inputs)
    for got, right in [(ours, wanted)] if torch.is_tensor(ours) else zip(ours, wanted, strict=True):
        error = ((got[part] - right).norm() / right.norm()).item()
        assert error <= row.tolerance, f"relative error {error:.2g}"


def missed(row, times, floor, first, second):
    ours = times[first]
    if row.most_of_floor and ours > row.most_of_floor * floor:
        yield f"{ours / floor:.2f}x the floor, over {row.most_of_floor}x"
    for name, target in row.speed_up.items():
        if name in times and times[name] < target * ours:
            yield f"{times[name] / ours:.2f}x {name}, under {target}x"
    if times.get(second, 0) > 2 * ours:
        yield f"{second} takes {times[second] / ours:.2f}x as long, over 2x"


def measure(row, backends, floor):
    times, failures = {}, {}
    for name in [*backends, *row.rivals]:
        try:
            if name in row.rivals:
                times[name] = seconds(row.rival(name))
            else:
                with pipeops.use_backend(name):
                    check(row)
                    times[name] = seconds(lambda: row.call(*row.inputs))
        except Exception as error:  # the other figures are still worth having
            failures[name] = f"{type(error).__name__}: {error}"[:500]
    return {
        "row": row.name,
        "floor_ms": 1e3 * floor,
        "ms": {name: 1e3 * each for name, each in times.items()},
        "missed": list(missed(row, times, floor, *backends)) if backends[0] in times else [],
        "failed": failures,
    }


def rates(dry_run=False):
    clocks = 1e9
    if not dry_run:
        card = torch.cuda.get_device_properties(0)
        clocks = card.multi_processor_count * card.clock_rate * 1e3
    block = torch.rand(1 << 20) if dry_run else torch.rand(1 << 28, device="cuda")
    copy_rate = 2 * block.nbytes / seconds(block.clone)
    return {"copy_bytes_a_second": copy_rate, "multiprocessor_clocks_a_second": clocks}


def measured(chosen, card, dry_run=False):
    copy_rate, clocks = card.values()
    for row in rows(dry_run, chosen):
        floor = max(
            row.moved_bytes / copy_rate,
            row.flops / _FLOPS / clocks,
            row.exponentials / _EXPONENTIALS / clocks,
        )
        yield measure(row, ("cpu", "reference") if dry_run else ("cuda", "triton"), floor)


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
    judged = shares == 1 and not dry_run
    torch.manual_seed(0)
    card = rates(dry_run)
    print(json.dumps(card), flush=True)
    failed = False
    for result in measured(range(first, len(WORKLOADS), shares), card, dry_run):
        failed |= bool(result["failed"] or (result["missed"] and judged))
        print(json.dumps(result), flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
