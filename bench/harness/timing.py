"""Times a call in the current process."""

import statistics
import time
from functools import partial

# In a virtual machine, new threads can share one core for a second, where each waits for the other.
NEW_THREADS_SECONDS = 1.2
_TURN_SECONDS = 0.2
_MOST_ROUNDS = 15
_FEWEST_ROUNDS = 2

_has_warm_threads = False


def seconds_of(call, repeats=1):
    """Returns the mean time of `repeats` calls in a row."""
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def warm_up(call, seconds):
    """Calls at least once and for at least `seconds`, and returns the quickest call's time."""
    deadline = time.perf_counter() + seconds
    quickest = seconds_of(call)
    while time.perf_counter() < deadline:
        quickest = min(quickest, seconds_of(call))
    return quickest


def warm_up_threads(call):
    """Warms a call up, for over a second the first time in a process. Returns its quickest time."""
    global _has_warm_threads
    seconds = _TURN_SECONDS if _has_warm_threads else NEW_THREADS_SECONDS
    _has_warm_threads = True
    return warm_up(call, seconds)


def timed_rounds(call, estimate):
    """Returns the time of a call in each round of one turn. `estimate` is roughly that time.

    A round is one call, or the mean of several if they are short.
    """
    calls = int(_TURN_SECONDS / estimate)
    rounds = min(max(calls, _FEWEST_ROUNDS), _MOST_ROUNDS)
    repeats = max(calls // rounds, 1)
    return [seconds_of(call, repeats) for _ in range(rounds)]


def fastest_of(calls):
    """Returns the fastest of several calls that do the same work. Rivals tune themselves by it."""
    if len(calls) == 1:
        return calls[0]
    for call in calls:
        call()  # This may compile, or start threads.
    warm_up_threads(calls[-1])

    def typical_seconds(call):
        estimate = seconds_of(call)
        return (
            estimate
            if estimate > _TURN_SECONDS
            else statistics.median(timed_rounds(call, estimate))
        )

    return min(calls, key=typical_seconds)


def fastest_for(argument, functions):
    """Returns whichever of several functions is fastest on this argument."""
    calls = [partial(function, argument) for function in functions]
    return functions[calls.index(fastest_of(calls))]
