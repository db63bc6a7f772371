"""Short gaps in a log, filled from the readings around them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LONGEST_GAP = 10


def fill_gaps(samples: NDArray[Any], longest: int = LONGEST_GAP) -> NDArray[Any]:
    """A copy of ``(channels, time)`` with runs of up to ``longest`` non-finite values filled.

    One missing value is the mean of its neighbours. More follow a shape-preserving cubic spline,
    which never overshoots them. Longer gaps, and those at either end, are NaN. A filled value
    depends on no reading more than ``2 * (longest + 1)`` samples away.
    """
    filled = np.where(np.isfinite(samples), samples, np.nan)
    for row in filled:
        known = np.flatnonzero(~np.isnan(row))
        steps = np.diff(known)
        if longest >= 1:
            before = known[:-1][steps == 2]
            row[before + 1] = row[before] / 2 + row[before + 2] / 2
        wide = np.flatnonzero((steps > 2) & (steps <= longest + 1))
        # A spline of its own for each stretch, so that nothing is carried over a long gap.
        edges = np.concatenate([[0], np.flatnonzero(steps > longest + 1) + 1, [len(known)]])
        for stretch in np.unique(np.searchsorted(edges, wide, "right")):
            _fill_by_spline(row, known[edges[stretch - 1] : edges[stretch]])
    return filled


def _fill_by_spline(row: NDArray[Any], known: NDArray[np.intp]) -> None:
    from scipy.interpolate import PchipInterpolator

    missing = known[0] + np.flatnonzero(np.isnan(row[known[0] : known[-1]]))
    row[missing] = PchipInterpolator(known, row[known].astype(np.float64))(missing)
