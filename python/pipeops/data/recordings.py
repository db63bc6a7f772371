"""Recordings on disk and in memory, read a stretch at a time."""

import hashlib
import logging
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import soundfile
import torch
from numpy.typing import ArrayLike, NDArray

from pipeops.ops import _checks

PathLike: TypeAlias = str | os.PathLike[str]
Samples: TypeAlias = NDArray[np.float32]

SUFFIXES = (".wav", ".flac")
BLOCK_VALUES = 1 << 21
_HALF_TAPS = 64
# Below this share of a model's rate, too much of the band that it learnt from is missing.
_LEAST_RATE = 0.9

_log = logging.getLogger("pipeops")


class Recording(ABC):
    def __init__(self, name: str, sample_rate: float, n_channels: int, samples: int):
        self.name, self.sample_rate = name, sample_rate
        self.n_channels, self.samples = n_channels, samples

    @abstractmethod
    def read(self, start: int, stop: int) -> Samples:
        """Samples ``[start, stop)`` as ``(channels, time)``."""

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the samples, which a copy shares whatever its name or format."""
        digest = hashlib.sha256()
        block = max(BLOCK_VALUES // self.n_channels, 1)
        for start in range(0, self.samples, block):
            digest.update(self.read(start, min(start + block, self.samples)).T.tobytes())
        return digest.hexdigest()[:32]

    def conformed(self, sample_rate: float, n_channels: int) -> "Recording":
        """The recording as a model with this rate and these channels needs it."""
        if self.n_channels != n_channels:
            raise ValueError(
                f"{self.name} has {self.n_channels} channel(s), but the model takes {n_channels}; "
                "use recordings from the same sensors"
            )
        if self.sample_rate < _LEAST_RATE * sample_rate:
            raise ValueError(
                f"{self.name} is sampled at {self.sample_rate:g} Hz, under {_LEAST_RATE} of the "
                f"model's {sample_rate:g} Hz; record faster, or train a model at this rate"
            )
        return self if self.sample_rate == sample_rate else _Resampled(self, sample_rate)


class SoundFile(Recording):
    """A WAV or FLAC file, with full scale at 1."""

    def __init__(self, path: PathLike, sample_rate: float | None = None):
        self.name = str(path)
        with self._opened() as file:
            rate = (
                file.samplerate
                if sample_rate is None
                else _checks.positive("sample_rate", sample_rate)
            )
            super().__init__(self.name, rate, file.channels, file.frames)
            self.format = f"{file.format}, {file.subtype_info}"
            if file.frames >= 2**62:
                raise ValueError(
                    f"{self.name} has no length in its header; encode it again, to a file"
                )
            if re.search(r"^data *: \d+ \(should be", file.extra_info, re.MULTILINE):
                _log.warning(
                    "%s is shorter than its header says; reading %g s", self.name, self.seconds
                )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        if not Path(self.name).is_file():
            raise FileNotFoundError(f"{self.name} is not a file; check the path")
        try:
            with soundfile.SoundFile(os.fsencode(self.name)) as file:
                yield file
        except (soundfile.SoundFileError, TypeError) as error:
            cause = getattr(error, "error_string", error)
            raise ValueError(f"{self.name} cannot be read as WAV or FLAC: {cause}") from None

    def read(self, start: int, stop: int) -> Samples:
        with self._opened() as file:
            file.seek(start)
            samples = file.read(stop - start, dtype="float32", always_2d=True)
        if len(samples) < stop - start:
            raise ValueError(f"{self.name} ends before its header says; it is cut short or damaged")
        return samples.T


class InMemory(Recording):
    """An array of ``(time,)`` or ``(channels, time)``."""

    def __init__(self, name: str, samples: ArrayLike, sample_rate: float):
        array = real_array(name, samples)
        if array.ndim not in (1, 2) or 0 in array.shape[:-1]:
            raise ValueError(f"{name} has shape {array.shape}; pass (time,) or (channels, time)")
        self._samples = np.atleast_2d(array)
        super().__init__(name, _checks.positive("sample_rate", sample_rate), *self._samples.shape)

    def read(self, start: int, stop: int) -> Samples:
        return self._samples[:, start:stop].astype(np.float32)


def real_array(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} holds {array.dtype}, but samples are real numbers; pass floats")
    return array


@lru_cache(maxsize=16)
def _low_pass(up: int, down: int) -> NDArray[np.float64]:
    from scipy.signal import firwin

    # Longer than SciPy's default, which would dull the top fifth of the band.
    slower = max(up, down)
    taps = firwin(2 * _HALF_TAPS * slower + 1, min(1 / slower, 0.999), window=("kaiser", 9))
    # Each phase passes a constant exactly, so that a dead sensor still reads as flat.
    for phase in range(up):
        taps[phase::up] /= up * taps[phase::up].sum()
    return taps


class _Resampled(Recording):
    """Any stretch equals the same stretch of the whole recording resampled at once."""

    def __init__(self, source: Recording, sample_rate: float):
        ratio = Fraction(source.sample_rate / sample_rate).limit_denominator(4096)
        self._source, self._down, self._up = source, ratio.numerator, ratio.denominator
        self._margin = math.ceil(_HALF_TAPS / min(self._up, self._down))
        samples = source.samples * self._up // self._down
        super().__init__(source.name, sample_rate, source.n_channels, samples)

    def read(self, start: int, stop: int) -> Samples:
        from scipy.signal import resample_poly

        # Whole periods of the ratio, so that every stretch has the same phase.
        first = max(start // self._up - self._margin, 0)
        end = min((-(-stop // self._up) + self._margin) * self._down, self._source.samples)
        stretch = self._source.read(first * self._down, end).astype(np.float64)
        resampled = resample_poly(
            stretch,
            self._up,
            self._down,
            axis=1,
            window=_low_pass(self._up, self._down),
            padtype="edge",
        )
        return resampled[:, start - first * self._up : stop - first * self._up].astype(np.float32)
