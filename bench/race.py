"""Times one piece of work for us and for each rival, and judges the result."""

import multiprocessing
import pickle
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import torch

from support.resources import peak_growth_mb

_SECONDS_EACH = 1.5


@dataclass
class Timing:
    seconds: float
    peak_mb: float | None


@dataclass
class Result:
    work: str
    ours: Timing
    target: float
    most_mb: float | None = None
    memory_share: float | None = None
    rivals: dict[str, Timing] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    @property
    def fastest(self):
        return min(self.rivals, key=lambda name: self.rivals[name].seconds)

    @property
    def ratio(self):
        return self.rivals[self.fastest].seconds / self.ours.seconds

    def faults(self):
        faults = [f"rival {name} is missing ({cause})" for name, cause in self.missing.items()]
        if self.rivals and self.ratio < self.target:
            faults.append(f"{self.ratio:.2f}x {self.fastest} is under the target of {self.target}x")
        if self.ours.peak_mb is not None:
            limit = self.most_mb
            if self.memory_share and self.rivals:
                limit = self.memory_share * self.rivals[self.fastest].peak_mb
            if limit and self.ours.peak_mb > limit:
                faults.append(f"{self.ours.peak_mb:.0f} MB is over the limit of {limit:.0f} MB")
        return faults


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _rounds(call):
    """Warms a call up, and says how many rounds of it fill the time."""
    # Once glibc has freed a block this large it reuses smaller ones, as in a long-running program.
    # Until then some rivals take three times as long, in page faults.
    torch.empty(31 << 20, dtype=torch.uint8)
    seconds = _seconds(call)
    if seconds < 1:  # the first call may have planned or compiled
        seconds = _seconds(call)
    for _ in range(min(int(0.2 / seconds), 200)):
        call()
    return min(max(int(_SECONDS_EACH / seconds), 3), 5000)


def _peak_mb(call):
    return peak_growth_mb(call) if sys.platform == "linux" else None


def _time_rival(pickled_set_up, threads):
    torch.set_num_threads(threads)
    call = pickle.loads(pickled_set_up)()
    seconds = statistics.median(_seconds(call) for _ in range(_rounds(call)))
    return Timing(seconds, _peak_mb(call))


def _in_fresh_process(set_up):
    """Rivals change thread pools and leave the heap in states that move each other's times."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_time_rival, pickle.dumps(set_up), torch.get_num_threads()).result()


def run_race(benchmark, work, ours, rivals, rival_work=1, **targets):
    """`rivals` maps a name to a picklable function that sets the rival up and returns its call.

    If a rival's call does `rival_work` times our work, its time is divided by that.
    """
    benchmark.pedantic(ours, rounds=_rounds(ours))
    result = Result(work, Timing(benchmark.stats.stats.median, _peak_mb(ours)), **targets)
    for name, set_up in rivals.items():
        try:
            result.rivals[name] = _in_fresh_process(set_up)
            result.rivals[name].seconds /= rival_work
        except ImportError as error:
            result.missing[name] = str(error)
    benchmark.extra_info.update(
        work=work, rivals={name: each.seconds for name, each in result.rivals.items()}
    )
    return result


def table(results):
    def row(name, timing, note):
        memory = "" if timing.peak_mb is None else f"{timing.peak_mb:7.0f} MB"
        return f"  {name:32}{timing.seconds * 1e3:11.3f} ms {memory}  {note}"

    for result in results:
        yield result.work
        verdict = f"{result.ratio:.2f}x the fastest rival" if result.rivals else "no rival"
        yield row("pipeops", result.ours, f"{verdict}, target {result.target}x")
        for name, timing in sorted(result.rivals.items(), key=lambda item: item[1].seconds):
            yield row(name, timing, f"{timing.seconds / result.ours.seconds:.2f}x")
        for name, cause in result.missing.items():
            yield f"  {name:32}MISSING: {cause}"
