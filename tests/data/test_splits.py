from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeops.data.recordings import InMemory
from pipeops.data.segments import Segment
from pipeops.data.splits import assign_splits


def segment(content, label="a", start=0, end=10, group=None, split=None):
    return Segment(
        InMemory(f"r{content}", content + np.arange(10), 1), label, start, end, group, split
    )


def test_each_class_is_split_seven_two_one():
    drawn = assign_splits([segment(i, "ab"[i % 2]) for i in range(40)], seed=0)
    wanted = {"train": 14, "val": 4, "test": 2}
    assert Counter((each.label, each.split) for each in drawn) == {
        (label, side): n for label in "ab" for side, n in wanted.items()
    }


@given(
    st.lists(
        st.tuples(st.integers(0, 30), st.sampled_from("ab"), st.none() | st.sampled_from("pqrs")),
        max_size=40,
    ),
    st.integers(0, 9),
)
def test_no_recording_copy_or_group_lies_on_two_sides(rows, seed):
    spare = [segment(100 + i, "ab"[i % 2]) for i in range(6)]
    drawn = assign_splits(
        [
            segment(2 * content + (label == "a"), label, group=group)
            for content, label, group in rows
        ]
        + spare,
        seed,
    )
    assert len(drawn) == len(rows) + 6
    sides = defaultdict(set)
    for each in drawn:
        sides[each.recording.name].add(each.split)
        sides[each.group or each.recording.name].add(each.split)
    assert all(len(found) == 1 for found in sides.values())
    assert len({(each.label, each.split) for each in drawn}) == 6


def test_the_seed_decides():
    segments = [segment(i) for i in range(20)]
    tests = [
        {each.recording.name for each in assign_splits(segments, seed) if each.split == "test"}
        for seed in (0, 0, 1)
    ]
    assert tests[0] == tests[1] != tests[2]


def test_time_blocks_from_a_manifest_are_kept():
    blocks = [segment(0, start=0, end=6, split="train"), segment(0, start=6, end=10, split="val")]
    assert assign_splits(blocks, 0) == blocks


def test_validation_is_drawn_from_training_when_missing():
    given = [segment(i, split="train") for i in range(5)] + [segment(9, split="test")]
    assert Counter(each.split for each in assign_splits(given, 0)) == {
        "train": 4,
        "val": 1,
        "test": 1,
    }


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ([segment(0, "a"), segment(0, "b")], "labelled 'a'.*'b'"),
        (
            [
                segment(i, start=1, group="g", split=side)
                for i, side in enumerate(("train", "test"))
            ],
            "one group",
        ),
        ([segment(0), segment(1)], "'a' has 2 independent"),
        ([segment(0, split="train"), segment(1)], "r1 has no split"),
        ([segment(0, split="train"), segment(0, split="test")], "share samples"),
        ([segment(0, end=6, split="train"), segment(0, start=5, split="val")], "share samples"),
        ([segment(0, group="g", split="train"), segment(1, group="g", split="test")], "one group"),
    ],
)
def test_leaks_are_refused(segments, message):
    with pytest.raises(ValueError, match=message):
        assign_splits(segments, 0)
