"""Records what a model saw, so that it is never scored on it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeops.data.segments import Segment
from pipeops.data.splits import linked


def describe(segments: Sequence[Segment]) -> list[dict[str, Any]]:
    return [
        {
            "name": Path(segment.recording.name).name,
            "fingerprint": segment.recording.fingerprint,
            "sample_rate": segment.recording.sample_rate,
            "start": segment.start,
            "end": segment.end,
            "label": segment.label,
            "group": segment.group,
            "split": segment.split,
        }
        for segment in segments
    ]


class Seen:
    """The training and validation data of a model."""

    def __init__(self, trained_on: Sequence[dict[str, Any]]):
        self._stretches = defaultdict(list)
        self.groups = {entry["group"] for entry in trained_on if entry["split"] != "test"}
        for entry in trained_on:
            if entry["split"] != "test":
                samples = (round(entry[edge] * entry["sample_rate"]) for edge in ("start", "end"))
                self._stretches[entry["fingerprint"]].append(tuple(samples))

    def shares_recording(self, segment: Segment) -> bool:
        return segment.recording.fingerprint in self._stretches

    def overlaps(self, segment: Segment) -> bool:
        start, end = (
            round(edge * segment.recording.sample_rate) for edge in (segment.start, segment.end)
        )
        stretches = self._stretches.get(segment.recording.fingerprint, ())
        return any(start < seen_end and seen_start < end for seen_start, seen_end in stretches)

    def held_out(self, segments: Sequence[Segment]) -> tuple[list[Segment], str]:
        """The data's test split, or all of it if none was trained on; and which of the two."""
        if not any(map(self.overlaps, segments)):
            return list(segments), "all"
        if any(segment.split for segment in segments):
            test = [segment for segment in segments if segment.split == "test"]
            if leaked := next(filter(self.overlaps, test), None):
                raise ValueError(
                    f"{leaked} is marked test, but the model was trained or validated on it; "
                    "evaluate on other recordings"
                )
        else:
            clean = (
                members for members in linked(segments) if not any(map(self.overlaps, members))
            )
            test = [segment for members in clean for segment in members]
        if not test:
            raise ValueError(
                "the model was trained or validated on this data, which has no test split; "
                "evaluate on other recordings"
            )
        return test, "test"
