"""Opens a file with the reader for its format."""

from pathlib import Path

from numpy.typing import ArrayLike

from pipeops.data.readers.options import Reading
from pipeops.data.readers.selection import scaled, selected
from pipeops.data.readers.sound import SoundFile
from pipeops.data.recordings import InMemory, PathLike, Recording

SUFFIXES = (".wav", ".flac", ".csv")
TABLE_SUFFIXES = (".csv",)


class NoSignalError(ValueError):
    pass


def open_recording(path: PathLike, reading: Reading | None = None) -> Recording:
    reading = reading or Reading()
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file; check the path")
    return scaled(selected(SoundFile(Path(path), reading), reading), reading)


def open_recordings(path: PathLike, reading: Reading | None = None) -> list[Recording]:
    return [open_recording(path, reading)]


def from_array(name: str, samples: ArrayLike, reading: Reading, sample_rate: float) -> Recording:
    """An array of ``(time,)`` or ``(channels, time)``, at this rate unless the user gave one."""
    recording = InMemory(name, samples, reading.sample_rate or sample_rate)
    return scaled(selected(recording, reading), reading)
