"""Records what a model saw, so that it is never scored on it."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeops.data.copies import Originals, sample_ranks
from pipeops.data.groups import Covered, linked
from pipeops.data.segments import Segment


def describe(segments: Sequence[Segment]) -> list[dict[str, Any]]:
    files = _file_hashes(segments)
    ranks = {each: sample_ranks(each) for each in {segment.recording for segment in segments}}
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
            "marks": _encoded(segment.marks.astype("<u8")),
            "samples": segment.recording.samples,
            "ranks": [_encoded(channel) for channel in ranks[segment.recording]],
        }
        for segment in segments
    ]


def _encoded(values: NDArray[Any]) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _decoded(text: str, dtype: str) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), dtype)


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
        self._fingerprints = {entry["fingerprint"] for entry in trained_on}
        self._files: dict[str | None, str] = {}
        self._originals = Originals()
        self._test_blocks: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for entry in trained_on:
            if entry["file"]:
                self._files[entry["file"]] = entry["fingerprint"]
            if entry.get("ranks"):
                ranks = np.array([_decoded(channel, "u1") for channel in entry["ranks"]])
                self._originals.add(entry["fingerprint"], entry["samples"], ranks)
            first, end = (round(entry[edge] * entry["sample_rate"]) for edge in ("start", "end"))
            if entry["split"] != "test":
                self.add(entry["fingerprint"], (first, end), _decoded(entry["marks"], "<u8"))
            elif entry["is_block"]:
                self._test_blocks[entry["fingerprint"]].append((first, end))

    def recognise(self, segments: Sequence[Segment]) -> None:
        """Gives other channels and altered copies of its recordings the fingerprints it knows."""
        new = [each for each in segments if each.recording.fingerprint not in self._fingerprints]
        files = _file_hashes(new)
        for recording in {segment.recording for segment in new}:
            recording.fingerprint = (
                self._files.get(files.get(recording.name))
                or self._originals.find(recording.samples, sample_ranks(recording))
                or recording.fingerprint
            )

    def is_within_recording(self, segments: Sequence[Segment]) -> bool:
        """Whether the model was trained on another part of one of these."""
        return any(
            self.shares_recording(each) or each.recording.fingerprint in self._test_blocks
            for each in segments
        )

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
