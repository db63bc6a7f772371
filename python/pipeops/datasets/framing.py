"""Cuts recordings into windows, and says which of them a model can judge."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pipeops.datasets.segments import Segment
from pipeops.io import limits
from pipeops.io.recording import BLOCK_VALUES, FILL_REACH, Recording, Samples
from pipeops.models import Cleaner
from pipeops.signals import fill_gaps, onset

# Instruments write values such as 9.9e37 for an overload.
_LARGEST = 1e30
_SAMPLES_BEFORE_ONSET, _MOST_RESPONSE_VALUES = 64, 1 << 25

_log = logging.getLogger("pipeops")


class Block(NamedTuple):
    """Neighbouring windows of a recording, as many as fit in a bounded amount of memory."""

    recording: Recording  # at the model's rate
    run: tuple[int, int]  # the samples around these windows that have no long gap
    starts: range
    samples: Samples  # (channels, time), cleaned
    windows: Samples  # a view of them, (count, channels, time)
    flat: NDArray[np.bool_]  # (count, channels)
    defects: list[str | None]  # why each window can get no class, or None if it can
    changes: Counter[str]  # how many values each rule of cleaning changed

    @property
    def usable(self) -> list[int]:
        return [index for index, defect in enumerate(self.defects) if not defect]


@dataclass(frozen=True)
class Framing:
    """The windows that a model takes."""

    sample_rate: float
    n_channels: int
    n_times: int
    hop: int
    channel_names: Sequence[str] | None = None
    # A model of logs has this. It is true for a channel, such as an alarm, that may be flat.
    steady_channels: Sequence[bool] | None = None
    # A window is cut into parts of this length, and a channel is flat if one of them is constant.
    flat_part: int | None = None
    cleaner: Cleaner | None = None
    # If this is true, a recording is one impulse response and gives one window, at its onset.
    at_onset: bool = False

    @property
    def seconds(self) -> float:
        return self.n_times / self.sample_rate

    @property
    def is_for_logs(self) -> bool:
        return self.steady_channels is not None

    @property
    def cleaning_reach(self) -> int:
        """How many samples on either side of a window are read in order to clean it."""
        return self.cleaner.reach if self.cleaner else FILL_REACH

    @property
    def block_size(self) -> int:
        """How many windows are read at once."""
        return min(max(BLOCK_VALUES // (self.n_times * self.n_channels), 1), 4096)

    @property
    def batch_size(self) -> int:
        """How many windows go through a network at once when it is not learning."""
        return min(self.block_size, 256 if self.is_for_logs and self.n_times <= 128 else 32)

    def conformed(self, recording: Recording) -> Recording:
        """Returns the recording at the model's rate, and with the model's channels in its order."""
        return recording.conformed(self.sample_rate, self.n_channels, self.channel_names)

    def with_model_channels(self, segments: Sequence[Segment]) -> list[Segment]:
        """Drops the channels that the model does not take, so that they cannot disguise a copy."""
        views = {
            source: source.conformed(source.sample_rate, self.n_channels, self.channel_names)
            for source in dict.fromkeys(segment.recording for segment in segments)
        }
        return [replace(segment, recording=views[segment.recording]) for segment in segments]

    def bounds(self, conformed: Recording, start: float, end: float) -> tuple[int, int]:
        """Converts a start and an end in seconds to sample indices at the model's rate."""
        last = min(round(end * self.sample_rate), conformed.samples)
        return round(start * self.sample_rate), last

    def run_lengths(self, recording: Recording, start: float, end: float) -> list[int]:
        """Returns the length, at the model's rate, of each stretch between long gaps."""
        conformed = self.conformed(recording)
        return [last - first for first, last in conformed.runs(*self.bounds(conformed, start, end))]

    def fits(self, segment: Segment) -> bool:
        """Returns whether a segment is long enough for a window, and logs a warning if not."""
        lengths = self.run_lengths(segment.recording, segment.start, segment.end)
        if max(lengths, default=0) >= self.n_times:
            return True
        what = "every part between its gaps" if segment.recording.gaps else "it"
        _log.warning("Skipped %s: %s is shorter than a window of %g s", segment, what, self.seconds)
        return False

    def blocks(self, recording: Recording, start: float, end: float) -> Iterator[Block]:
        """Yields every window from ``start`` to ``end``, for training and prediction alike."""
        conformed = self.conformed(recording)
        bounds = self.bounds(conformed, start, end)
        for run in conformed.runs(*bounds):
            yield from self.blocks_at(conformed, self._starts(conformed, *run), run, bounds)

    def labelled_blocks(self, segment: Segment) -> Iterator[tuple[Block, Sequence[str | None]]]:
        """Yields a segment's windows, with the label of each."""
        for block in self.blocks(segment.recording, segment.start, segment.end):
            yield block, segment.labels_of(np.array(block.starts) / self.sample_rate, self.seconds)

    def blocks_at(
        self, conformed: Recording, starts: range, run: tuple[int, int], bounds: tuple[int, int]
    ) -> Iterator[Block]:
        """Yields the windows at ``starts``. Cleaning reads nothing outside ``bounds``."""
        for index in range(0, len(starts), self.block_size):
            own = starts[index : index + self.block_size]
            raw, cleaned, changes = self._read(conformed, own[0], own[-1] + self.n_times, bounds)
            windows = self._cut(cleaned)
            # Cleaning could make a dead sensor look alive, so flatness is judged before it.
            flat = self._flat(self._cut(raw))
            defects = self._defects(windows, flat)
            yield Block(conformed, run, own, cleaned, windows, flat, defects, changes)

    def levels(self, windows: Samples) -> NDArray[np.float64]:
        """Returns the power in dB, ``(count, channels)``. A waveform's mean is removed first."""
        if self.is_for_logs:
            return 10 * np.log10(np.square(windows, dtype=np.float64).mean(2) + 1e-30)
        return 10 * np.log10(windows.var(2, dtype=np.float64))

    def are_usable(self, windows: Samples) -> NDArray[np.bool_]:
        """Returns which cleaned windows, ``(count, channels, time)``, have no defect."""
        return np.array([not defect for defect in self._defects(windows, self._flat(windows))])

    def cleans(self, recording: Recording) -> bool:
        return self.is_for_logs or recording.is_log

    def _starts(self, recording: Recording, first: int, end: int) -> range:
        starts = range(first, end - self.n_times + 1, self.hop)
        if not (self.at_onset and starts):
            return starts
        values, remedy = (end - first) * self.n_channels, "pass --start and --end round it"
        limits.check(recording.name, values, _MOST_RESPONSE_VALUES, "values", remedy)
        pulse = first + int(onset(np.nan_to_num(recording.read(first, end))))
        start = min(max(pulse - _SAMPLES_BEFORE_ONSET, first), end - self.n_times)
        return range(start, start + 1)

    def _flat(self, windows: Samples) -> NDArray[np.bool_]:
        length = self.flat_part or self.n_times
        edges = np.arange(self.n_times // length) * length
        return (np.fmax.reduceat(windows, edges, 2) == np.fmin.reduceat(windows, edges, 2)).any(2)

    def _cut(self, samples: Samples) -> Samples:
        return sliding_window_view(samples, self.n_times, axis=1)[:, :: self.hop].transpose(1, 0, 2)

    def _read(
        self, recording: Recording, start: int, stop: int, bounds: tuple[int, int]
    ) -> tuple[Samples, Samples, Counter[str]]:
        """Returns the raw samples, the cleaned ones, and how many values each rule changed."""
        if not self.cleans(recording):
            samples = np.ascontiguousarray(recording.read(start, stop))
            return samples, samples, Counter()
        first = max(start - self.cleaning_reach, bounds[0])
        raw = recording.read(first, min(stop + self.cleaning_reach, bounds[1]))
        if self.cleaner:
            clock = recording.clock.stamp(first / self.sample_rate) if recording.clock else None
            cleaned, changes = self.cleaner.clean(raw, clock)
        else:
            cleaned = fill_gaps(raw)
            changes = Counter(filled=int(np.isnan(raw).sum() - np.isnan(cleaned).sum()))
        inner = slice(start - first, stop - first)
        return raw[:, inner], cleaned[:, inner], +changes

    def _defects(self, windows: Samples, flat: NDArray[np.bool_]) -> list[str | None]:
        """Returns each window's first defect, or None. One dead channel makes a window flat."""
        broken = ~((windows.max((1, 2)) < _LARGEST) & (windows.min((1, 2)) > -_LARGEST))
        dead = flat.all(1) | (flat & np.logical_not(self.steady_channels or False)).any(1)
        idle = self.cleaner.below_threshold(windows) if self.cleaner else np.zeros_like(dead)
        found = np.select([broken, dead, idle], ["not-finite", "flat", "below-threshold"], "")
        return [defect or None for defect in found.tolist()]


def log_changes(changes: Counter[str], where: str) -> None:
    if changes:
        counts = ", ".join(f"{rule} {count}" for rule, count in changes.items())
        _log.info("Values changed by cleaning %s: %s", where, counts)
