"""Gives each window of a recording a class."""

import os
from collections.abc import Iterator, Sequence
from typing import TypedDict

from numpy.typing import ArrayLike

from pipeops.data.recordings import InMemory, PathLike, Recording, SoundFile, real_array
from pipeops.data.segments import array_recordings
from pipeops.data.windows import defects, levels
from pipeops.workflow.model import Model, as_model


class Prediction(TypedDict):
    path: str
    start: float
    end: float
    label: str | None
    probabilities: dict[str, float] | None
    flag: str | None


def predict(
    model: Model | PathLike,
    source: PathLike | Sequence[PathLike] | ArrayLike,
    *,
    sample_rate: float | None = None,
) -> list[Prediction]:
    """One result for each window, with times in seconds.

    A window that is flat or not finite gets no label, and its ``flag`` says which. The flag is
    ``"level"`` if the window is far louder or quieter than any in training.

    Args:
        model: A model or its folder.
        source: A path, several paths, or an array. An array is one recording if it is ``(time,)``
            or ``(channels, time)``, and one a row if it is ``(rows, channels, time)`` or, for a
            model of one channel, ``(rows, time)``.
        sample_rate: In hertz, for arrays (the model's if left out) or in place of the files' own.
    """
    return list(iter_predictions(model, source, sample_rate=sample_rate))


def iter_predictions(
    model: Model | PathLike,
    source: PathLike | Sequence[PathLike] | ArrayLike,
    *,
    sample_rate: float | None = None,
) -> Iterator[Prediction]:
    """:func:`predict`, a window at a time, in memory that does not grow with the recording."""
    model = as_model(model)
    for recording in _recordings(model, source, sample_rate):
        yield from _predictions(model, recording)


def _recordings(
    model: Model, source: PathLike | Sequence[PathLike] | ArrayLike, sample_rate: float | None
) -> Sequence[Recording]:
    paths = source if isinstance(source, (list, tuple)) else [source]
    files = [path for path in paths if isinstance(path, (str, os.PathLike))]
    if len(files) == len(paths):
        return [SoundFile(path, sample_rate) for path in files]
    array = real_array("source", source)
    rate = model.config.sample_rate if sample_rate is None else sample_rate
    if array.ndim > 2 or (array.ndim == 2 and model.config.n_channels == 1):
        return array_recordings(array, rate)
    return [InMemory("array", array, rate)]


def _predictions(model: Model, recording: Recording) -> Iterator[Prediction]:
    framing = model.config.framing
    recording = recording.conformed(framing.sample_rate, framing.n_channels)
    if recording.samples < framing.n_times:
        raise ValueError(
            f"{recording.name} lasts {recording.seconds:g} s, less than the model's window of "
            f"{model.window:g} s; pass a longer recording"
        )
    for starts, windows in framing.blocks(recording, framing.starts(0, recording.samples)):
        found = defects(windows)
        usable = windows[[defect is None for defect in found]]
        unusual = model.is_unusual(levels(usable))
        judged = zip(model.probabilities(usable) if len(usable) else (), unusual, strict=True)
        for start, defect in zip(starts, found, strict=True):
            result = Prediction(
                path=recording.name,
                start=start / framing.sample_rate,
                end=(start + framing.n_times) / framing.sample_rate,
                label=None,
                probabilities=None,
                flag=defect,
            )
            if not defect:
                probabilities, is_unusual = next(judged)
                result["label"] = model.labels[probabilities.argmax()]
                result["probabilities"] = dict(
                    zip(model.labels, probabilities.tolist(), strict=True)
                )
                result["flag"] = "level" if is_unusual else None
            yield result
