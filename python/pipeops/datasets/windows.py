"""The labelled windows of a data set, which are read from disk when they are needed."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeops.datasets.framing import Block, Framing
from pipeops.datasets.segments import Segment
from pipeops.io import limits
from pipeops.io.names import listed
from pipeops.io.recording import Samples
from pipeops.io.spool import Spool

MOST_WINDOWS = 1 << 24
_MOST_KEPT_VALUES = 1 << 26

_log = logging.getLogger("pipeops")


def check_count(segments: Sequence[Segment], framing: Framing) -> None:
    samples = sum(segment.end - segment.start for segment in segments) * framing.sample_rate
    remedy = "pass a longer window, or less overlap"
    limits.check("the data", int(samples / framing.hop), MOST_WINDOWS, "windows", remedy)


class _Source(NamedTuple):
    """Where a block's windows are read from, and the earliest and latest start of one."""

    read: Callable[[int, int], Samples]
    earliest: int
    latest: int


class Windows:
    """The usable windows of labelled segments.

    ``labels``, ``owners``, ``seconds`` and ``levels`` have an entry for each window: its label, its
    place in ``segments``, its start, and each channel's level. ``skipped`` counts the others.
    """

    def __init__(self, segments: Sequence[Segment], framing: Framing):
        self.framing = framing
        self.segments = list(filter(framing.fits, segments))
        check_count(self.segments, framing)
        self.labels: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.changes: Counter[str] = Counter()
        self._sources: list[_Source] = []
        self._in_recordings: list[int] = []  # the sources that still read their recordings
        faulty: dict[str, dict[int, Segment]] = defaultdict(dict)
        rows, levels = [np.empty((0, 3), np.int64)], [np.empty((0, framing.n_channels))]
        for number, segment in enumerate(self.segments):
            for block, labels in framing.labelled_blocks(segment):
                defects = [
                    "unlabelled" if label is None else defect
                    for label, defect in zip(labels, block.defects, strict=True)
                ]
                usable = [index for index, defect in enumerate(defects) if not defect]
                starts = np.array(block.starts)[usable]
                rows.append(np.stack(np.broadcast_arrays(number, len(self._sources), starts), 1))
                levels.append(framing.levels(block.windows[usable]))
                for defect in filter(None, defects):
                    self.skipped[defect] += 1
                    faulty[defect][number] = segment
                self.labels += [str(labels[index]) for index in usable]
                self.changes += block.changes
                self._sources.append(self._source_of(block))
        for defect, count in self.skipped.items():
            names = listed(map(str, faulty[defect].values()), 10)
            _log.warning("Skipped %d %s window(s) of %s", count, defect, names)
        self.owners, self._source_numbers, self._starts = np.concatenate(rows).T
        self.levels = np.concatenate(levels)
        self.seconds = self._starts / framing.sample_rate

    def _source_of(self, block: Block) -> _Source:
        first, last = block.starts[0], block.starts[-1]
        if self.framing.cleans(block.recording):  # Cleaning is slow, so it is done once.
            return _Source(self._spooled(block.samples, first), first, last)
        reach, (start, end) = self.framing.hop // 2, block.run
        latest = min(last + reach, end - self.framing.n_times)
        self._in_recordings.append(len(self._sources))
        return _Source(block.recording.read, max(first - reach, start), latest)

    def keep_decoded(self) -> None:
        """Copies samples to the temporary file until that holds 256 MB, or its disk is full.

        Windows that are read often are then decoded only once. The rest stay in their recordings.
        """
        while self._in_recordings:
            read, earliest, latest = source = self._sources[self._in_recordings[-1]]
            end = latest + self.framing.n_times
            if len(self._spool) + (end - earliest) * self.framing.n_channels > _MOST_KEPT_VALUES:
                return
            samples = read(earliest, end)
            try:
                kept = source._replace(read=self._spooled(samples, earliest))
            except OSError:
                return
            self._sources[self._in_recordings.pop()] = kept

    def _spooled(self, samples: Samples, first: int) -> Callable[[int, int], Samples]:
        """Stores the samples from index ``first`` on, and returns a function that reads them."""
        spool, channels = self._spool, self.framing.n_channels
        shift = len(spool) - first * channels
        # Channels are interleaved, so a window is one read.
        spool.append(samples.T.reshape(1, -1))

        def read(start: int, stop: int) -> Samples:
            values = spool.read(0, shift + start * channels, shift + stop * channels)
            return values.reshape(-1, channels).T

        return read

    @cached_property
    def _spool(self) -> Spool:
        return Spool(np.float32, lasting=False)

    @cached_property
    def _clock(self) -> NDArray[np.int64] | None:
        clocks = [segment.recording.clock for segment in self.segments if segment.recording.clock]
        if len(clocks) < len(self.segments):
            return None
        pairs = zip(self.owners.tolist(), self.seconds.tolist(), strict=True)
        return np.array([clocks[owner].stamp(start) for owner, start in pairs], np.int64)

    def __len__(self) -> int:
        return len(self.labels)

    def targets(self, labels: Sequence[str]) -> NDArray[np.int64]:
        """Returns each window's place among these labels."""
        numbers = {label: number for number, label in enumerate(labels)}
        return np.array([numbers[label] for label in self.labels], np.int64)

    def segment_of(self, index: int) -> Segment:
        return self.segments[self.owners[index]]

    def clock_of(self, indices: Any) -> NDArray[np.int64] | None:
        """Returns when these windows start, in seconds since 1970, or None without clocks."""
        return None if self._clock is None else self._clock[indices]

    def read(self, indices: Any, jitter: np.random.Generator | None = None) -> Samples:
        """Returns ``(count, channels, time)``. ``jitter`` moves each by up to half a hop.

        A window stays where it is if moving would change its label or give it a defect.
        """
        starts = self._starts[np.asarray(indices, np.int64)].tolist()
        if jitter is None:
            return self._read_at(indices, starts)
        moved = [self._jittered(*pair, jitter) for pair in zip(indices, starts, strict=True)]
        batch = self._read_at(indices, moved)
        for row in np.flatnonzero(~self.framing.are_usable(batch)):
            batch[row] = self._read_at([indices[row]], [starts[row]])[0]
        return batch

    def _read_at(self, indices: Any, starts: Sequence[int]) -> Samples:
        length = self.framing.n_times
        batch = np.empty((len(starts), self.framing.n_channels, length), np.float32)
        for window, index, start in zip(batch, indices, starts, strict=True):
            window[:] = self._sources[self._source_numbers[index]].read(start, start + length)
        return batch

    def _jittered(self, index: int, start: int, random: np.random.Generator) -> int:
        source, reach = self._sources[self._source_numbers[index]], self.framing.hop // 2
        earliest, latest = max(start - reach, source.earliest), min(start + reach, source.latest)
        moved = int(random.integers(earliest, latest + 1))
        return moved if self._keeps_label(index, moved) else start

    def _keeps_label(self, index: int, start: int) -> bool:
        seconds = [start / self.framing.sample_rate]
        (label,) = self.segment_of(index).labels_of(seconds, self.framing.seconds)
        return label == self.labels[index]

    def batches(self, size: int, share: slice = slice(None)) -> Iterator[tuple[range, Samples]]:
        """Yields the indices and samples of ``size`` windows at a time, from a slice of them."""
        indices = range(len(self))[share]
        for first in range(0, len(indices), size):
            yield indices[first : first + size], self.read(indices[first : first + size])
