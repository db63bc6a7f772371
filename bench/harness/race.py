"""Times our side and the rivals of one row, and compares their answers."""

import statistics
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import worker
from harness.answers import difference
from harness.processes import Process
from harness.result import Timing

_SLOW_SECONDS = 0.5  # A call that takes longer is timed only while it warms up.
_CONTENDER = 1.5  # A rival within this factor of the strongest takes every turn.
_FIRST_CALL_PROCESSES = 2


class Rival(NamedTuple):
    """A picklable function that sets a rival up and returns its call, which takes no arguments.

    The call's answer may differ from ours by the relative `tolerance`. That is None only for a
    rival that computes something else, or that is checked in another way.
    """

    set_up: Callable
    tolerance: float | None


@dataclass
class Side:
    """What was measured of one side."""

    answer: list
    rounds: list[float]  # the times of its best turn
    peak_mb: float | None = None

    @property
    def seconds(self):
        return statistics.median(self.rounds)

    def timing(self):
        return Timing(self.seconds, self.peak_mb)


@dataclass
class Race:
    ours: Side
    rivals: dict[str, Side] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def enter(self, name, rival, measure):
        """Adds the side that `measure` returns for a rival, or notes why that rival failed."""
        try:
            side = measure(rival.set_up)
        except Exception as error:  # The other rivals' figures are still worth having.
            self.failures[name] = f"{type(error).__name__}: {error}"[:500]
            return
        self.rivals[name] = side
        if rival.tolerance is not None:
            error = difference(side.answer, self.ours.answer)
            if not error <= rival.tolerance:
                self.failures[name] = f"its answer differs from ours by {error:.2g}"


def _first_turn(process, set_up):
    answer, quickest = process.run(worker.prepare, set_up)
    if quickest > _SLOW_SECONDS:
        return Side(answer, [quickest])
    return Side(answer, process.run(worker.take_turn, quickest))


def _further_turn(process, side):
    if side.seconds <= _SLOW_SECONDS:
        rounds = process.run(worker.take_turn, side.seconds)
        side.rounds = min(side.rounds, rounds, key=statistics.median)


def time_alone(set_up, threads):
    """Returns the time and memory of a call of ours that has no rival."""
    with closing(Process(threads, tune_allocator=False)) as process:
        side = _first_turn(process, set_up)
        side.peak_mb = process.run(worker.peak_mb)
    return side


def race_warm_calls(ours, rivals, rival_processes, *, threads, turns, with_memory):
    """Races warm calls. The sides take turns, because a machine can be slow for seconds on end.

    Our side gets a new process with the allocator's default settings, as a user's would have.
    """
    with closing(Process(threads, tune_allocator=False)) as own_process:
        race = Race(_first_turn(own_process, ours))
        for name, rival in rivals.items():
            process = rival_processes.get(name, threads)
            race.enter(name, rival, lambda set_up, process=process: _first_turn(process, set_up))
            if name not in race.rivals:
                rival_processes.discard(name, threads)  # It may have crashed.

        strongest = min((side.seconds for side in race.rivals.values()), default=0)
        for _ in range(turns - 1):
            _further_turn(own_process, race.ours)
            for name, side in race.rivals.items():
                if side.seconds <= _CONTENDER * strongest:
                    _further_turn(rival_processes.get(name, threads), side)

        if with_memory:
            race.ours.peak_mb = own_process.run(worker.peak_mb)
    for name in race.rivals:
        rival_processes.get(name, threads).run(worker.release)
    return race


def race_first_calls(ours, rivals, packages, *, threads):
    """Races setting up and calling once, after importing `packages`, in new processes."""

    def measure(set_up, tune_allocator=True):
        sides = []
        for _ in range(_FIRST_CALL_PROCESSES):
            with closing(Process(threads, tune_allocator=tune_allocator)) as process:
                answer, seconds = process.run(worker.first_call, set_up, packages)
            sides.append(Side(answer, [seconds]))
        return min(sides, key=lambda side: side.seconds)

    race = Race(measure(ours, tune_allocator=False))
    for name, rival in rivals.items():
        race.enter(name, rival, measure)
    return race
