"""WAV and FLAC, through libsndfile."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import soundfile

from pipeops.data.readers.options import Reading
from pipeops.data.recordings import Recording, Samples

_log = logging.getLogger("pipeops")


class SoundFile(Recording):
    """Full scale is 1."""

    def __init__(self, name: str, reading: Reading):
        self.name = name
        with self._opened() as file:
            if file.frames >= 2**62:
                raise ValueError(
                    f"{self.name} has no length in its header; encode it again, to a file"
                )
            self.stated_rate = file.samplerate
            rate = reading.rate_for(file.samplerate) or file.samplerate
            super().__init__(self.name, rate, file.channels, file.frames)
            self.format = f"{file.format}, {file.subtype_info}"
            if re.search(r"^data *: \d+ \(should be", file.extra_info, re.MULTILINE):
                _log.warning(
                    "%s is shorter than its header says; reading %g s", self.name, self.seconds
                )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with soundfile.SoundFile(os.fsencode(self.name)) as file:
                yield file
        except (soundfile.SoundFileError, TypeError) as error:
            cause = getattr(error, "error_string", error)
            is_sound = self.name.lower().endswith((".wav", ".rf64", ".flac"))
            others = "" if is_sound else " The other formats are TDMS, MAT, NumPy, text and xlsx."
            raise ValueError(
                f"{self.name} cannot be read as WAV or FLAC: {cause}{others}"
            ) from None

    def read(self, start: int, stop: int) -> Samples:
        with self._opened() as file:
            file.seek(start)
            samples = file.read(stop - start, dtype="float32", always_2d=True)
        if len(samples) < stop - start:
            raise ValueError(f"{self.name} ends before its header says; it is cut short or damaged")
        return samples.T
