"""Cuts recordings into windows, and says which of them can be judged."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pipeops.data.recordings import BLOCK_VALUES, Recording, Samples
from pipeops.data.segments import Segment

_log = logging.getLogger("pipeops")


@dataclass(frozen=True)
class Framing:
    """The windows that a model takes."""

    sample_rate: float
    n_channels: int
    n_times: int
    hop: int

    def starts(self, first: int, end: int) -> range:
        return range(first, end - self.n_times + 1, self.hop)

    def place(self, segment: Segment) -> tuple[Recording, int, int]:
        """A segment's recording at this rate, and its first and end samples there."""
        recording = segment.recording.conformed(self.sample_rate, self.n_channels)
        first, end = (round(edge * self.sample_rate) for edge in (segment.start, segment.end))
        return recording, first, min(end, recording.samples)

    def fits(self, segment: Segment) -> bool:
        """Whether a segment holds a window. One that does not is named in the log."""
        _, first, end = self.place(segment)
        if end - first < self.n_times:
            seconds = self.n_times / self.sample_rate
            _log.warning("Skipped %s: it is shorter than a window of %g s", segment, seconds)
        return end - first >= self.n_times

    def blocks(self, recording: Recording, starts: range) -> Iterator[tuple[range, Samples]]:
        """Runs of starts with their windows, ``(count, channels, time)``, in bounded memory."""
        count = max(BLOCK_VALUES // (self.n_times * self.n_channels), 1)
        for index in range(0, len(starts), count):
            run = starts[index : index + count]
            stretch = recording.read(run[0], run[-1] + self.n_times)
            windows = sliding_window_view(stretch, self.n_times, axis=1)[:, :: self.hop]
            yield run, windows.transpose(1, 0, 2).copy()


def defects(windows: Samples) -> list[str | None]:
    """Why each window cannot be given a class, if it cannot. One dead channel is enough."""
    highest, lowest = windows.max(2), windows.min(2)
    broken = ~(np.isfinite(highest) & np.isfinite(lowest)).all(1)
    flat = (highest == lowest).any(1)
    return [
        "not-finite" if bad else "flat" if dead else None
        for bad, dead in zip(broken, flat, strict=True)
    ]


def levels(windows: Samples) -> NDArray[np.float64]:
    """``(count, channels)``: power about the mean, in dB."""
    return 10 * np.log10(windows.var(2, dtype=np.float64))


class _Window(NamedTuple):
    recording: Recording
    start: int
    limits: tuple[int, int]  # the earliest and latest start inside its segment


class Windows:
    """The usable windows of labelled segments. They are read from their recordings when needed."""

    def __init__(self, segments: Sequence[Segment], framing: Framing):
        self.framing = framing
        self.labels: list[str] = []
        self.skipped: Counter[str] = Counter()
        self._windows: list[_Window] = []
        found_levels = [np.empty((0, framing.n_channels))]
        for segment in filter(framing.fits, segments):
            recording, first, end = framing.place(segment)
            bad: Counter[str] = Counter()
            for starts, windows in framing.blocks(recording, framing.starts(first, end)):
                found = defects(windows)
                usable = [index for index, defect in enumerate(found) if not defect]
                bad.update(filter(None, found))
                found_levels.append(levels(windows[usable]))
                limits = (first, end - framing.n_times)
                self._windows += [_Window(recording, starts[index], limits) for index in usable]
                self.labels += [segment.label] * len(usable)
            for defect, count in bad.items():
                _log.warning("Skipped %d %s window(s) of %s", count, defect, segment)
            self.skipped += bad
        self.levels = np.concatenate(found_levels)

    def __len__(self) -> int:
        return len(self._windows)

    def read(self, indices: Sequence[int], jitter: np.random.Generator | None = None) -> Samples:
        """``(count, channels, time)``. With ``jitter``, each moves by up to half a hop."""
        length, reach = self.framing.n_times, self.framing.hop // 2
        batch = np.empty((len(indices), self.framing.n_channels, length), np.float32)
        for row, index in enumerate(indices):
            recording, start, (earliest, latest) = self._windows[index]
            moved = start
            if jitter:
                moved = int(
                    jitter.integers(max(start - reach, earliest), min(start + reach, latest) + 1)
                )
            batch[row] = recording.read(moved, moved + length)
            if moved != start and defects(batch[row : row + 1])[0]:
                batch[row] = recording.read(start, start + length)
        return batch

    def batches(self, share: slice = slice(None)) -> Iterator[tuple[range, Samples]]:
        indices = range(len(self))[share]
        size = batch_size(self.framing)
        for first in range(0, len(indices), size):
            yield indices[first : first + size], self.read(indices[first : first + size])


def batch_size(framing: Framing) -> int:
    """Windows that go through a network at once when nothing is being learnt."""
    return min(max(BLOCK_VALUES // (framing.n_times * framing.n_channels), 1), 32)
