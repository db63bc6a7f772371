"""Labelled stretches of recordings, from files or arrays."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pipeops.data.listing import list_recordings
from pipeops.data.manifest import split_name
from pipeops.data.overlaps import NO_MARKS, Marks, find_marks
from pipeops.data.readers import Reading, from_array
from pipeops.data.recordings import PathLike, Recording, real_array

Data: TypeAlias = PathLike | tuple[ArrayLike, ArrayLike]

# Bounds the marks that a saved model holds.
_MOST_SPANS = 1 << 17


@dataclass(frozen=True)
class Segment:
    """Seconds ``[start, end)`` of a recording. With no label, its label column applies."""

    recording: Recording
    label: str | None
    start: float
    end: float
    group: str | None = None
    split: str | None = None
    # Whether other parts of its recording or group were put on other sides, for want of others.
    is_block: bool = False
    marks: Marks = field(default_factory=NO_MARKS.copy, compare=False, repr=False)

    @property
    def labels(self) -> set[str]:
        column = self.recording.row_labels
        return {self.label} if self.label is not None else set(column.names if column else ())

    @property
    def samples(self) -> tuple[int, int]:
        rate = self.recording.sample_rate
        return round(self.start * rate), min(round(self.end * rate), self.recording.samples)

    def labels_of(self, starts: Any, seconds: float) -> Sequence[str | None]:
        """The label of each window that starts at these seconds."""
        if self.label is None and self.recording.row_labels:
            return self.recording.row_labels.majority(starts, np.add(starts, seconds))
        return [self.label] * len(starts)

    def __str__(self) -> str:
        whole = self.start == 0 and self.end >= self.recording.seconds
        return self.recording.name + ("" if whole else f" ({self.start:g} to {self.end:g} s)")


def marked(segments: Sequence[Segment], window: float) -> list[Segment]:
    """With the marks by which a shared stretch of a quarter of a window is found."""
    seconds = max(window / 4, sum(each.end - each.start for each in segments) / _MOST_SPANS)

    def marks(segment: Segment) -> Marks:
        span = max(int(seconds * segment.recording.sample_rate), 1)
        return find_marks(segment.recording.unscaled, *segment.samples, span)

    return [replace(segment, marks=marks(segment)) for segment in segments]


def read_segments(
    data: Data,
    reading: Reading,
    groups: ArrayLike | None = None,
    split: ArrayLike | None = None,
    array_rate: float = 1.0,
) -> list[Segment]:
    if isinstance(data, (tuple, list)) and len(data) == 2:
        return _from_arrays(
            array_recordings(data[0], reading, array_rate), data[1], groups, split, reading
        )
    if not isinstance(data, (str, os.PathLike)):
        raise TypeError(
            f"data is a {type(data).__name__}; pass a folder, a manifest, or arrays as (X, y)"
        )
    if groups is not None or split is not None:
        raise ValueError("groups and split go with arrays; for files, put them in a manifest")
    return [Segment(*entry) for entry in list_recordings(data, reading)]


def array_recordings(X: ArrayLike, reading: Reading, sample_rate: float) -> list[Recording]:
    """One recording for each row of ``(rows, time)`` or ``(rows, channels, time)``."""
    rows = real_array("X", X)
    if rows.ndim not in (2, 3) or 0 in rows.shape:
        raise ValueError(f"X has shape {rows.shape}; pass (rows, time) or (rows, channels, time)")
    return [from_array(f"X[{index}]", row, reading, sample_rate) for index, row in enumerate(rows)]


def _from_arrays(
    recordings: Sequence[Recording],
    y: ArrayLike,
    groups: ArrayLike | None,
    split: ArrayLike | None,
    reading: Reading,
) -> list[Segment]:
    def column(name: str, values: ArrayLike | None) -> Sequence[Any]:
        if values is None:
            return [None] * len(recordings)
        array = np.asarray(values)
        if array.shape != (len(recordings),):
            raise ValueError(
                f"{name} has shape {array.shape}, but X has {len(recordings)} rows; "
                "pass one value a row"
            )
        return [_text(name, value) for value in array.tolist()]

    columns = zip(
        recordings, column("y", y), column("groups", groups), column("split", split), strict=True
    )
    return [
        Segment(row, label, *reading.span(row), group, side and split_name(side, "split"))
        for row, label, group, side in columns
    ]


def _text(name: str, value: Any) -> str:
    if value is None or value != value:
        raise ValueError(f"{name} has a missing value; give every row one, or leave the row out")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
