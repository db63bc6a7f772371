"""The check that the functions on one signal share."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Signal: TypeAlias = NDArray[np.float64]


def one_signal(name: str, values: ArrayLike) -> Signal:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} holds {array.dtype}, but must hold real numbers; pass floats")
    if array.ndim != 1 or not array.size:
        raise ValueError(
            f"{name} has shape {array.shape}, but must be one row of values; pass one channel"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity; pass a stretch without them")
    return array.astype(np.float64, copy=False)
