"""Keeps decoded samples in a temporary file, so that data may exceed memory."""

import os
import tempfile
import threading
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pipeops.io.recording import Recording, Samples

# A process may hold only so many files open, so recordings share one until it reaches this size.
_SHARED_BYTES = 1 << 28
# The key is the process ID, since a forked process must not append to its parent's file.
_shared_files: weakref.WeakValueDictionary[int, "_File"] = weakref.WeakValueDictionary()


class _File:
    """A temporary file with no name, so that nothing is left behind however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # Closing the buffer instead would try again to write what a full disk has refused.
        weakref.finalize(self, self._file.raw.close)
        self.size, self._lock = 0, threading.Lock()

    def append(self, values: NDArray[Any]) -> int:
        """Writes the values at the end of the file, and returns their offset."""
        with self._lock:
            offset = self.size
            try:
                self._file.seek(offset)
                self._file.write(values.data)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"decoded samples cannot be written to {tempfile.gettempdir()} "
                    f"({error.strerror}); set TMPDIR to a folder with room"
                ) from None
            self.size += values.nbytes
        return offset

    def read_into(self, values: NDArray[Any], offset: int) -> None:
        os.preadv(self._file.fileno(), [values.data], offset)


def _shared_file() -> _File:
    file = _shared_files.get(os.getpid())
    if file is None or file.size > _SHARED_BYTES:
        file = _shared_files[os.getpid()] = _File()
    return file


class Spool:
    """A ``(rows, time)`` array on disk that grows in time. ``lasting`` ones share a file."""

    def __init__(self, dtype: DTypeLike, lasting: bool):
        self._dtype = np.dtype(dtype)
        self._file = _shared_file() if lasting else _File()
        # Block i holds the times [edges[i], edges[i + 1]), row after row, from byte offsets[i].
        self._edges, self._offsets = [0], list[int]()

    def __len__(self) -> int:
        return self._edges[-1]

    def append(self, block: NDArray[Any]) -> None:
        if block.size:
            with np.errstate(over="ignore"):
                self._offsets.append(self._file.append(np.ascontiguousarray(block, self._dtype)))
            self._edges.append(len(self) + block.shape[1])

    def read_into(self, out: NDArray[Any], row: int, start: int) -> None:
        block, done = bisect_right(self._edges, start) - 1, 0
        while done < len(out):
            first, end = self._edges[block : block + 2]
            count = min(end - start - done, len(out) - done)
            index = row * (end - first) + start + done - first
            offset = self._offsets[block] + index * self._dtype.itemsize
            self._file.read_into(out[done : done + count], offset)
            block, done = block + 1, done + count

    def read(self, row: int, start: int, stop: int) -> NDArray[Any]:
        out = np.empty(min(stop, len(self)) - start, self._dtype)
        self.read_into(out, row, start)
        return out


def spooled_recording(
    name: str,
    sample_rate: float,
    n_channels: int,
    blocks: Iterable[NDArray[np.floating]],
    gaps: Sequence[tuple[int, int]] = (),
) -> Recording:
    """Returns a recording of these ``(channels, time)`` blocks, which leave out the gaps."""
    spool = Spool(np.float32, lasting=True)
    for block in blocks:
        spool.append(block)
    # Run i lies between gaps i - 1 and i, and after left_out[i] samples that are not stored.
    left_out = np.cumsum([0, *(end - first for first, end in gaps)]).tolist()
    length = len(spool) + left_out[-1]
    run_starts = [0, *(end for _, end in gaps)]
    run_ends = [*(first for first, _ in gaps), length]

    def read(start: int, stop: int) -> Samples:
        samples = np.full((n_channels, min(stop, length) - start), np.nan, np.float32)
        for run in range(bisect_right(run_ends, start), bisect_left(run_starts, stop)):
            first, end = max(run_starts[run], start), min(run_ends[run], stop)
            for channel, row in enumerate(samples[:, first - start : end - start]):
                spool.read_into(row, channel, first - left_out[run])
        return samples

    return Recording(
        name=name,
        sample_rate=sample_rate,
        n_channels=n_channels,
        samples=length,
        read=read,
        gaps=gaps,
    )
