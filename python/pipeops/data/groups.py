"""Which segments are not independent of each other."""

import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from pipeops.data.copies import Originals, sample_ranks
from pipeops.data.overlaps import Marks
from pipeops.data.recordings import Recording
from pipeops.data.segments import Segment

_log = logging.getLogger("pipeops")


def grouped_by_name(
    segments: Sequence[Segment], pattern: str | None, usual: str | None = None
) -> list[Segment]:
    """Files are one group if the pattern finds the same text in their names, or else their paths.

    Where it has brackets, only what they capture counts. ``usual`` is the pattern of a model's
    training, which other data need not follow.
    """
    if not isinstance(pattern, str | None):
        raise TypeError("group is a pattern for files' names; for a value a row, pass groups")
    if not (text := pattern or usual):
        return list(segments)
    try:
        expression = re.compile(text)
    except re.error as error:
        raise ValueError(
            f"group is {text!r}, which is not a regular expression ({error}); "
            r"pass one such as '^(.*)_\d+'"
        ) from None

    def found(segment: Segment) -> str | None:
        path = Path(segment.recording.name)
        match = expression.search(path.name) or expression.search(path.as_posix())
        return match and (" ".join(filter(None, match.groups())) or match[0] or None)

    if pattern and any(segment.group for segment in segments):
        raise ValueError("the data has groups of its own; remove them, or leave out --group")
    named = [each if each.group else replace(each, group=found(each)) for each in segments]
    alone = [segment.recording.name for segment in named if segment.group is None]
    if pattern and len(alone) == len(named):
        raise ValueError(f"group {pattern!r} matches no file, such as {alone[0]}; correct it")
    if pattern and alone:
        _log.warning("%d file(s) match no group and stand alone, such as %s", len(alone), alone[0])
    return named


def join_copies(segments: Sequence[Segment]) -> None:
    """Gives a copy at another gain or with other bits the fingerprint of its original.

    One that is labelled otherwise is left alone, since its level may be what sets its class apart.
    """
    labelling: dict[Recording, set[Hashable]] = defaultdict(set)
    for segment in segments:
        labelling[segment.recording].add((segment.samples, segment.label))
    alike: dict[Hashable, Originals] = defaultdict(Originals)
    for recording, labels in labelling.items():
        originals, ranks = alike[frozenset(labels)], sample_ranks(recording)
        if original := originals.find(recording.samples, ranks):
            recording.fingerprint = original
        else:
            originals.add(recording.fingerprint, recording.samples, ranks)


def linked(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Sets that must stay together: joined by a group, a recording, or a stretch of samples."""
    parents: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while parents.setdefault(key, key) != key:
            parents[key] = parents[parents[key]]
            key = parents[key]
        return key

    owners: dict[int, str] = {}
    for segment in segments:
        own = segment.recording.fingerprint
        others: set[Hashable] = {owners.setdefault(mark, own) for mark in segment.marks.tolist()}
        if segment.group is not None:
            others.add(("group", segment.group))
        for other in others:
            parents[root(own)] = root(other)
    sets = defaultdict(list)
    for segment in segments:
        sets[root(segment.recording.fingerprint)].append(segment)
    return list(sets.values())


class Covered:
    """Samples that are spoken for."""

    def __init__(self) -> None:
        self._stretches: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._owners: dict[int, set[str]] = defaultdict(set)

    def add(self, fingerprint: str, samples: tuple[int, int], marks: Marks) -> None:
        self._stretches[fingerprint].append(samples)
        for mark in marks.tolist():
            self._owners[mark].add(fingerprint)

    def shares_recording(self, segment: Segment) -> bool:
        return segment.recording.fingerprint in self._stretches

    def overlaps(self, segment: Segment) -> bool:
        own, (first, end) = segment.recording.fingerprint, segment.samples
        if any(first < high and low < end for low, high in self._stretches.get(own, ())):
            return True
        # Within one recording the times decide, since a generated signal may repeat itself.
        return any(
            self._owners[mark] - {own} for mark in self._owners.keys() & segment.marks.tolist()
        )
