"""The least time that a piece of work can take on this machine."""

from functools import cache, partial
from typing import NamedTuple

import torch

from timing import typical_seconds


@cache
def _flops_a_second(dtype):
    square = torch.rand(1536, 1536, dtype=dtype)
    product = partial(torch.mm, square, square, out=torch.empty_like(square))
    return 2 * 1536**3 / typical_seconds(product, 0.5)


class Cost(NamedTuple):
    read_bytes: int
    written_bytes: int
    flops: float
    dtype: torch.dtype = torch.float32

    def floor(self):
        """The larger of the times for the bytes and for the arithmetic, and which it is."""
        # At the work's own size, so that the caches help as much as they can help it.
        source, target = (torch.ones(int(each) // 4) for each in self[:2])
        moving = typical_seconds(lambda: (source.sum(), target.fill_(2)), 0.2)
        return max((moving, "bytes"), (self.flops / _flops_a_second(self.dtype), "arithmetic"))


# What each operator cannot avoid, by the method that it uses.


def transform_flops(points):
    """An FFT takes 5 log2(n) flops a point, and overlap-save needs n near 4,096."""
    return 60 * points


def scalogram_flops(samples, cycles_a_sample):
    """Power needs about 3.2 points a cycle."""
    return transform_flops(samples * sum(min(1, 3.2 * each) for each in cycles_a_sample))


def sweep_flops(bins, modes, sweeps):
    return 14 * bins * modes * sweeps
