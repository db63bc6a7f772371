"""A short table of plain numbers, which NumPy reads in less time than pandas takes to load."""

import os
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from pipeops.data.readers.layout import Layout

_WORTH_PANDAS = 1 << 22


def columns(text: TextIO, layout: Layout) -> NDArray[np.float64] | None:
    """None unless every row is full of finite numbers. All else is left to the general reader."""
    if layout.notation.mark == "," or os.fstat(text.fileno()).st_size > _WORTH_PANDAS:
        return None
    layout.seek_data(text)
    lines = text.read().rstrip().split("\n")
    try:
        table = np.loadtxt(lines, delimiter=layout.separator, comments=None, ndmin=2)
    except ValueError:
        return None
    is_full = table.shape == (len(lines), len(layout.titles)) and np.isfinite(table).all()
    return table.T if is_full else None
