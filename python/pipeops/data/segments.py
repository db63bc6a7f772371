"""Labelled stretches of recordings, from a folder, a manifest or arrays."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pipeops.data.manifest import read_manifest, split_name
from pipeops.data.recordings import SUFFIXES, InMemory, PathLike, Recording, SoundFile, real_array

Data: TypeAlias = PathLike | tuple[ArrayLike, ArrayLike]

_log = logging.getLogger("pipeops")


@dataclass(frozen=True)
class Segment:
    """Seconds ``[start, end)`` of a recording, with one label."""

    recording: Recording
    label: str
    start: float
    end: float
    group: str | None = None
    split: str | None = None

    @property
    def is_time_block(self) -> bool:
        return self.start > 0 or self.end < self.recording.seconds

    def __str__(self) -> str:
        times = f" ({self.start:g} to {self.end:g} s)" if self.is_time_block else ""
        return self.recording.name + times


def read_segments(
    data: Data,
    sample_rate: float | None = None,
    groups: ArrayLike | None = None,
    split: ArrayLike | None = None,
) -> list[Segment]:
    if isinstance(data, (tuple, list)) and len(data) == 2:
        return _from_arrays(*data, sample_rate, groups, split)
    if not isinstance(data, (str, os.PathLike)):
        raise TypeError(
            f"data is a {type(data).__name__}; pass a folder, a manifest, or arrays as (X, y)"
        )
    if groups is not None or split is not None:
        raise ValueError("groups and split go with arrays; for files, put them in a manifest")
    path = Path(data)
    if not path.exists():
        raise FileNotFoundError(
            f"{path} does not exist; pass a folder of classes or a manifest CSV"
        )
    return _from_folder(path, sample_rate) if path.is_dir() else _from_manifest(path, sample_rate)


def _from_manifest(path: Path, sample_rate: float | None) -> list[Segment]:
    recordings: dict[tuple[Path, float | None], Recording] = {}
    segments = []
    for row in read_manifest(path):
        key = (row.path, row.sample_rate or sample_rate)
        try:
            if key not in recordings:
                recordings[key] = SoundFile(*key)
        except (OSError, ValueError) as error:
            raise type(error)(f"{row.place}: {error}") from None
        seconds = recordings[key].seconds
        start, end = row.start or 0.0, seconds if row.end is None else row.end
        # People round a recording's length when they write it down.
        if start > end or start > seconds or end > seconds + min(0.5, 0.01 * seconds) + 0.005:
            raise ValueError(
                f"{row.place}: {start:g} to {end:g} s is not a stretch of {row.path.name}, which "
                f"lasts {seconds:g} s; give start and end in seconds"
            )
        segments.append(
            Segment(recordings[key], row.label, start, min(end, seconds), row.group, row.split)
        )
    return segments


def _from_folder(folder: Path, sample_rate: float | None) -> list[Segment]:
    if (folder / "manifest.csv").is_file():
        _log.info("Using %s", folder / "manifest.csv")
        return _from_manifest(folder / "manifest.csv", sample_rate)
    segments, stray = [], 0
    for path in sorted(_visible_files(folder)):
        parts = path.relative_to(folder).parts
        if len(parts) < 2 or path.suffix.lower() not in SUFFIXES:
            stray += 1
            continue
        if len(parts) > 2 and parts[0].casefold() in ("train", "training", "test", "testing"):
            raise ValueError(
                f"{folder / parts[0]} looks like a split, but subfolders are taken as classes; "
                "list the files in a manifest with the columns path, label and split"
            )
        recording = SoundFile(path, sample_rate)
        label = unicodedata.normalize("NFC", parts[0])
        segments.append(Segment(recording, label, 0.0, recording.seconds))
    if not segments:
        raise ValueError(
            f"{folder} has no WAV or FLAC files in subfolders; make a subfolder for each class"
        )
    if stray:
        _log.warning("Skipped %d file(s) that are not WAV or FLAC in a class's folder", stray)
    return segments


def _visible_files(folder: Path) -> Iterable[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def array_recordings(X: ArrayLike, sample_rate: float) -> list[Recording]:
    """One recording for each row of ``(rows, time)`` or ``(rows, channels, time)``."""
    rows = real_array("X", X)
    if rows.ndim not in (2, 3) or 0 in rows.shape:
        raise ValueError(f"X has shape {rows.shape}; pass (rows, time) or (rows, channels, time)")
    return [InMemory(f"X[{index}]", row, sample_rate) for index, row in enumerate(rows)]


def _from_arrays(
    X: ArrayLike,
    y: ArrayLike,
    sample_rate: float | None,
    groups: ArrayLike | None,
    split: ArrayLike | None,
) -> list[Segment]:
    recordings = array_recordings(X, 1.0 if sample_rate is None else sample_rate)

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
        Segment(recording, label, 0.0, recording.seconds, group, side and split_name(side, "split"))
        for recording, label, group, side in columns
    ]


def _text(name: str, value: Any) -> str:
    if value is None or value != value:
        raise ValueError(f"{name} has a missing value; give every row one, or leave the row out")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
