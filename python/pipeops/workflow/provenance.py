"""Records what a model saw, so that it is never scored on it."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeops.data.groups import Covered, linked
from pipeops.data.segments import Segment


def describe(segments: Sequence[Segment]) -> list[dict[str, Any]]:
    files = _file_hashes(segments)
    return [
        {
            "name": Path(segment.recording.name).name,
            "file": files.get(segment.recording.name),
            "fingerprint": segment.recording.fingerprint,
            "sample_rate": segment.recording.sample_rate,
            "start": segment.start,
            "end": segment.end,
            "label": segment.label,
            "group": segment.group,
            "split": segment.split,
            "is_block": segment.is_block,
            "marks": base64.b64encode(segment.marks.astype("<u8").tobytes()).decode(),
        }
        for segment in segments
    ]


def _file_hashes(segments: Sequence[Segment]) -> dict[str, str]:
    """By these a file is known again when other channels of it are read."""
    hashes = {}
    for name in {each.recording.name for each in segments if Path(each.recording.name).is_file()}:
        with Path(name).open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return hashes


class Seen(Covered):
    """The training and validation data of a model, and the gaps that were left beside it."""

    def __init__(self, trained_on: Sequence[dict[str, Any]]):
        super().__init__()
        self.groups = {entry["group"] for entry in trained_on if entry["split"] != "test"}
        self._files = {entry["file"] for entry in trained_on if entry["split"] != "test"}
        self._test_blocks: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for entry in trained_on:
            first, end = (round(entry[edge] * entry["sample_rate"]) for edge in ("start", "end"))
            if entry["split"] != "test":
                marks = np.frombuffer(base64.b64decode(entry["marks"]), "<u8")
                self.add(entry["fingerprint"], (first, end), marks)
            elif entry["is_block"]:
                self._test_blocks[entry["fingerprint"]].append((first, end))

    def is_within_recording(self, segments: Sequence[Segment]) -> bool:
        """Whether the model was trained on another part, or channel, of one of these."""
        return any(
            self.shares_recording(each) or each.recording.fingerprint in self._test_blocks
            for each in segments
        ) or not self._files.isdisjoint(_file_hashes(segments).values())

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
            test = [
                segment
                for members in linked(segments)
                for segment in (
                    self._blocks(members) if any(map(self.overlaps, members)) else members
                )
            ]
        if not test:
            raise ValueError(
                "the model was trained or validated on this data, and none of it was held out; "
                "evaluate on other recordings"
            )
        return test, "test"

    def _blocks(self, segments: Sequence[Segment]) -> Iterator[Segment]:
        """The parts of these that training set aside for testing."""
        for segment in segments:
            rate, (first, end) = segment.recording.sample_rate, segment.samples
            for low, high in self._test_blocks.get(segment.recording.fingerprint, ()):
                if max(first, low) < min(end, high):
                    yield replace(segment, start=max(first, low) / rate, end=min(end, high) / rate)
