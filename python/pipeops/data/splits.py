"""Divides segments into training, validation and test sides before any window is cut."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeops.data.segments import Segment

_SHARES = {"train": 0.7, "val": 0.2, "test": 0.1}

_log = logging.getLogger("pipeops")


def assign_splits(segments: Sequence[Segment], seed: int) -> list[Segment]:
    """Checks the splits that were given, or draws them at 7:2:1 within each class."""
    _refuse_contradictions(segments)
    given = [segment for segment in segments if segment.split]
    if not given:
        return _draw(segments, _SHARES, seed)
    if len(given) < len(segments):
        unassigned = next(segment for segment in segments if not segment.split)
        raise ValueError(f"{unassigned} has no split, but others do; give every row one, or none")
    _refuse_split_groups(segments)
    if any(segment.split == "val" for segment in segments):
        return given
    training = [segment for segment in segments if segment.split == "train"]
    try:
        training = _draw(training, {"train": 0.8, "val": 0.2}, seed)
    except TooFewGroups:
        _log.warning("No validation split, and too few recordings to draw one: no early stopping")
    return training + [segment for segment in segments if segment.split == "test"]


class TooFewGroups(ValueError):
    pass


def linked(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Sets that must stay together: joined by a group, a recording, or a copy of one."""
    parents: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while parents.setdefault(key, key) != key:
            parents[key] = parents[parents[key]]
            key = parents[key]
        return key

    for segment in segments:
        if segment.group is not None:
            parents[root(segment.recording.fingerprint)] = root(("group", segment.group))
    sets = defaultdict(list)
    for segment in segments:
        sets[root(segment.recording.fingerprint)].append(segment)
    return list(sets.values())


def _refuse_contradictions(segments: Sequence[Segment]) -> None:
    """The same samples can have only one label and one side."""
    furthest: dict[str, Segment] = {}
    for segment in sorted(segments, key=lambda segment: segment.start):
        earlier = furthest.setdefault(segment.recording.fingerprint, segment)
        if segment.start < earlier.end:
            if segment.label != earlier.label:
                raise ValueError(
                    f"{earlier} is labelled {earlier.label!r} and {segment} {segment.label!r}, but "
                    "they share samples; remove the wrong one"
                )
            if segment.split and earlier.split and segment.split != earlier.split:
                raise ValueError(
                    f"{earlier} in {earlier.split} and {segment} in {segment.split} share "
                    "samples; keep them on one side, or give them separate start and end times"
                )
        furthest[segment.recording.fingerprint] = max(earlier, segment, key=lambda each: each.end)


def _refuse_split_groups(segments: Sequence[Segment]) -> None:
    """A group may lie on several sides only as time blocks, of recordings that are all cut so."""
    sides = defaultdict(set)
    for segment in segments:
        sides[segment.recording.fingerprint].add(segment.split)
    for members in linked(segments):
        uncut = next(
            (each for each in members if len(sides[each.recording.fingerprint]) == 1), None
        )
        if uncut and (other := next((each for each in members if each.split != uncut.split), None)):
            raise ValueError(
                f"{uncut} in {uncut.split} and {other} in {other.split} belong to one group; "
                "keep a group on one side"
            )


def _draw(segments: Sequence[Segment], shares: Mapping[str, float], seed: int) -> list[Segment]:
    sets = linked(segments)
    labels = [{segment.label for segment in members} for members in sets]
    totals = Counter(label for present in labels for label in present)
    for label, total in sorted(totals.items()):
        if total < len(shares):
            raise TooFewGroups(
                f"class {label!r} has {total} independent recording(s) or group(s), but "
                f"{len(shares)} are needed to split it; add recordings, or assign time blocks in "
                "a manifest with the columns split, start and end"
            )
    # How many more sets each side should get of each class.
    wanted = {}
    for label, total in totals.items():
        held_out = {
            side: max(round(share * total), 1) for side, share in shares.items() if side != "train"
        }
        wanted[label] = {"train": total - sum(held_out.values()), **held_out}
    filled: set[tuple[str, str]] = set()
    shuffled = np.random.default_rng(seed).permutation(len(sets))
    drawn = []
    # Sets with rare or many classes go first, while every side still has room for them.
    for index in sorted(
        shuffled, key=lambda i: (min(totals[each] for each in labels[i]), -len(labels[i]))
    ):
        present = labels[index]
        side = max(
            shares,
            key=lambda side: (
                side == "train" and any((label, side) not in filled for label in present),
                sum((label, side) not in filled for label in present),
                sum(wanted[label][side] for label in present),
            ),
        )
        for label in present:
            wanted[label][side] -= 1
            filled.add((label, side))
        drawn += [replace(segment, split=side) for segment in sets[index]]
    return drawn
