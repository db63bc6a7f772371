from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeops.signals import fill_gaps


def test_each_length_of_gap():
    curve = np.arange(60.0) ** 2
    log = curve.copy()
    log[[0, 5, 59]] = np.nan
    log[12:15] = log[20:30] = log[40:51] = np.nan
    filled = fill_gaps(log[None])[0]
    assert filled[5] == (16 + 36) / 2
    # A straight line would miss by 4 and by 30.
    assert filled[12:15] == pytest.approx(curve[12:15], abs=1)
    assert filled[20:30] == pytest.approx(curve[20:30], abs=10)
    assert np.flatnonzero(np.isnan(filled)).tolist() == [0, *range(40, 51), 59]
    assert np.isnan(log[5])


@given(st.lists(st.one_of(st.floats(0, 100), st.sampled_from([np.nan, np.inf])), max_size=40))
def test_readings_stay_and_fillings_lie_between_their_neighbours(values):
    log = np.array(values, np.float32)
    filled, known = fill_gaps(log[None], 3)[0], np.flatnonzero(np.isfinite(log))
    assert np.array_equal(filled[known], log[known])
    for left, right in pairwise(known):
        low, high = sorted(log[[left, right]])
        inside = filled[left + 1 : right]
        between = (inside >= low - 1e-4) & (inside <= high + 1e-4)
        assert between.all() if right - left <= 4 else np.isnan(inside).all()
