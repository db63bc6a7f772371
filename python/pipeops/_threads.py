"""Spreads work that releases the GIL, as NumPy's and libsndfile's does, over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# More would mostly wait for the GIL, each holding a block of samples.
_MOST = 4


def count() -> int:
    """No more than ``OMP_NUM_THREADS``, which limits the other libraries too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(cores or 1, int(asked) if asked.isdecimal() else _MOST, _MOST), 1)


def mapped(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map``, working no more than one item for each thread ahead of the caller."""
    threads = count()
    if threads == 1 or (isinstance(items, Sized) and len(items) < 2):
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
