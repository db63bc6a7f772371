"""Finds a label column that passes for a sensor, from which a model would read its answers."""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeops.data.recordings import Samples
from pipeops.data.segments import Segment

_MOST_PER_BLOCK = 4096


def refuse_giveaways(segments: Sequence[Segment]) -> None:
    """Raises if a channel has one value in each class, and not the same in all."""
    if not segments or (recording := segments[0].recording).is_selection:
        return
    values: dict[str, Samples] = {}
    is_fixed = np.ones(recording.n_channels, bool)
    for label, samples in _by_label(segments):
        together = np.column_stack([samples, values.get(label, samples[:, 0])])
        values[label] = np.fmin.reduce(together, 1)
        is_fixed &= ~(np.fmax.reduce(together, 1) > values[label])
        if not is_fixed.any():
            return
    table = np.array(list(values.values())).reshape(-1, recording.n_channels)
    for channel in np.flatnonzero(is_fixed & (table != table[:1]).any(0) & ~np.isnan(table).any(0)):
        raise ValueError(
            f"channel {recording.channels[channel]!r} has one value for each class, so it gives "
            "the answer away; pass --channels to name those that the model may use"
        )


def _by_label(segments: Sequence[Segment]) -> Iterator[tuple[str, Samples]]:
    for segment in segments:
        rate = segment.recording.sample_rate
        for first, block in segment.recording.blocks(*segment.samples):
            places = np.arange(0, block.shape[1], -(-block.shape[1] // _MOST_PER_BLOCK))
            labels = np.array(segment.labels_of((first + places) / rate, 1 / rate), object)
            for label in set(labels) - {None}:
                yield label, block[:, places[labels == label]]
