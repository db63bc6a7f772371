"""Gives each window of a recording a class."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pipeops.data.framing import Block, log_changes
from pipeops.data.readers import Reading, from_array, open_recordings
from pipeops.data.recordings import PathLike, Recording, real_array
from pipeops.data.segments import array_recordings
from pipeops.workflow.model import Model, as_model
from pipeops.workflow.results import Prediction, merge_events

Source: TypeAlias = PathLike | Sequence[PathLike] | ArrayLike

_log = logging.getLogger("pipeops")


def predict(
    model: Model | PathLike, source: Source, *, plot: PathLike | None = None, **reading: Any
) -> list[Prediction]:
    """One result for each window, with times in seconds, and by the clock for a log that has one.

    A window that is flat or not finite gets no label, and its ``flag`` says which. The flag is
    ``"level"`` if the window is far louder or quieter than any in training.

    Args:
        model: A model or its folder.
        source: A path, several paths, or an array. An array is one recording if it is ``(time,)``
            or ``(channels, time)``, and one a row if it is ``(rows, channels, time)`` or, for a
            model of one channel, ``(rows, time)``.
        plot: A picture in which to draw the events of one recording over its scalogram.
        **reading: How to read it, such as ``channels``, ``scale`` or ``sample_rate`` (the model's
            for arrays if left out).
    """
    return list(iter_predictions(model, source, plot=plot, **reading))


def iter_predictions(
    model: Model | PathLike, source: Source, *, plot: PathLike | None = None, **reading: Any
) -> Iterator[Prediction]:
    """:func:`predict`, a window at a time, in memory that does not grow with the recording."""
    model = as_model(model)
    paths = source if isinstance(source, (list, tuple)) else [source]
    files = [path for path in paths if isinstance(path, (str, os.PathLike))]
    recordings: Iterable[Recording]
    if len(files) == len(paths):
        options = model.reading(reading)
        recordings = (each for path in files for each in open_recordings(path, options))
    else:
        options = model.array_reading(reading)
        recordings = _array_recordings(model, real_array("source", source), options)
    if plot is None:
        for recording in recordings:
            yield from predictions_of(model, recording, options)
        return
    from pipeops.workflow import pictures

    pictures.check_target(plot)
    recording, *others = islice(recordings, 2)
    if others:
        raise ValueError("a plot shows one recording, but there are several; pass one")
    results, copies = tee(predictions_of(model, recording, options))
    yield from results
    shown = model.framing.conformed(recording)
    pictures.plot_events(shown, list(merge_events(copies)), plot, labels=model.labels)


def _array_recordings(model: Model, array: Any, reading: Reading) -> list[Recording]:
    rows_of_one = array.ndim == 2 and model.config.n_channels == 1 and not reading.selectors
    if rows_of_one or array.ndim > 2:
        return array_recordings(array, reading, model.config.sample_rate)
    return [from_array("array", array, reading, model.config.sample_rate)]


def predictions_of(model: Model, recording: Recording, reading: Reading) -> Iterator[Prediction]:
    framing, (start, end) = model.framing, reading.span(recording)
    recording = framing.conformed(recording)
    limits = framing.limits(recording, start, end)
    runs = framing.starts(recording, *limits)
    if not runs:
        longest = max((b - a for a, b in recording.runs(*limits)), default=0) / framing.sample_rate
        where = " between its gaps" if recording.gaps else ""
        raise ValueError(
            f"{recording.name} lasts {longest:g} s{where}, less than the model's window of "
            f"{model.window:g} s; pass a longer recording"
        )
    if passed_over := len(recording.runs(*limits)) - len(runs):
        _log.warning(
            "%s has %d part(s) between gaps that are shorter than a window, and get no result",
            *(recording.name, passed_over),
        )
    changes: Counter[str] = Counter()
    for starts in runs:
        for block in framing.blocks(recording, starts, limits):
            changes += block.changes
            yield from judged(model, recording, block)
    log_changes(changes, recording.name)


def judged(model: Model, recording: Recording, block: Block) -> Iterator[Prediction]:
    framing, clock, usable = model.framing, recording.clock, block.usable
    rate, verdicts = framing.sample_rate, {}
    if usable:
        windows = block.windows[usable]
        seconds = np.array(block.starts)[usable] / rate
        stamps = np.array([clock.stamp(each) for each in seconds]) if clock else None
        found = zip(
            model.probabilities(windows, stamps),
            model.is_unusual(framing.levels(windows)),
            strict=True,
        )
        verdicts = dict(zip(usable, found, strict=True))
    for index, first in enumerate(block.starts):
        start, end = first / rate, (first + framing.n_times) / rate
        result = Prediction(
            path=recording.name,
            start=start,
            end=end,
            label=None,
            probabilities=None,
            flag=block.defects[index] or "not-finite",
        )
        if clock:
            result["start_time"], result["end_time"] = clock.text(start), clock.text(end)
        if index in verdicts and np.isfinite(verdicts[index][0]).all():
            probabilities, is_unusual = verdicts[index]
            result["label"] = model.labels[probabilities.argmax()]
            result["probabilities"] = dict(zip(model.labels, probabilities.tolist(), strict=True))
            result["flag"] = "level" if is_unusual else None
        yield result
