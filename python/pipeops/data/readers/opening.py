"""Opens a file with the reader for its format."""

from contextlib import closing
from pathlib import Path

from numpy.typing import ArrayLike

from pipeops.data.names import tidy
from pipeops.data.readers import rows
from pipeops.data.readers.arrays import columns_of, numpy_file
from pipeops.data.readers.assembly import assemble
from pipeops.data.readers.columns import Contents
from pipeops.data.readers.matlab import matlab_file
from pipeops.data.readers.options import Reading
from pipeops.data.readers.selection import scaled, selected
from pipeops.data.readers.sound import SoundFile
from pipeops.data.readers.tables import read_table
from pipeops.data.readers.tdms import tdms_file
from pipeops.data.readers.text import Table, as_text, tables
from pipeops.data.recordings import InMemory, PathLike, Recording

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lvm", ".xlsx")
ARRAY_FILES = {".mat": matlab_file, ".npy": numpy_file, ".npz": numpy_file}
SUFFIXES = (".wav", ".rf64", ".flac", ".tdms", *ARRAY_FILES, *TABLE_SUFFIXES)
# These are read when named, but in a folder they are more often something else.
_OTHER_TEXT = (".dat", ".log", ".tab", ".asc")
# With a model trained on rows, a narrower table is taken to hold its signals in columns.
_SHORTEST_ROW = 16


def open_recordings(path: PathLike, reading: Reading | None = None) -> list[Recording]:
    """A file's one recording, or one for each row of a table of signals."""
    file, reading = Path(path), reading or Reading()
    if not file.is_file():
        raise FileNotFoundError(f"{path} is not a file; check the path")
    suffix = file.suffix.lower()
    if suffix in TABLE_SUFFIXES + _OTHER_TEXT:
        found = _from_text(str(path), file, reading)
    elif suffix in ARRAY_FILES:
        found = _from_arrays(str(path), file, reading)
    elif suffix == ".tdms":
        with tdms_file(file) as contents:
            found = [assemble(str(path), contents, reading)]
    else:
        if reading.label_column:
            raise ValueError(f"{path} has no columns; leave out --label-column")
        found = [selected(SoundFile(str(path), reading), reading)]
    return [scaled(recording, reading) for recording in found]


def open_recording(path: PathLike, reading: Reading | None = None) -> Recording:
    """Reads any format, with the channels selected and scaled and the rate settled."""
    first, *rest = open_recordings(path, reading)
    if rest:
        raise ValueError(
            f"{path} holds {len(rest) + 1} signals, one in each row, where one recording is "
            "needed; save that row as a file of its own"
        )
    return first


def from_array(name: str, samples: ArrayLike, reading: Reading, sample_rate: float) -> Recording:
    """An array of ``(time,)`` or ``(channels, time)``, at this rate unless the user gave one."""
    recording = InMemory(name, samples, reading.sample_rate or sample_rate)
    return scaled(selected(recording, reading), reading)


def _by_rows(reading: Reading, length: int) -> bool:
    return bool(
        reading.rows or reading.labels or (reading.usually_rows and length >= _SHORTEST_ROW)
    )


def _from_text(name: str, path: Path, reading: Reading) -> list[Recording]:
    found: list[tuple[Table, Contents]] = []
    with as_text(path), closing(tables(path)) as each_table:
        for table in each_table:
            if _by_rows(reading, len(table.layout.numbers)):
                recordings = rows.table_rows(name, table, reading)
                if next(each_table, None):
                    raise ValueError(f"{name} has several sheets of signals; keep one")
                return recordings
            columns = read_table(name, table.text, table.layout, reading)
            found.append((table, Contents(table.format, columns)))
    for table, contents in found if len(found) > 1 else ():
        for column in contents.columns:
            column.group = f"{tidy(table.sheet)}/"
    columns = [column for _, contents in found for column in contents.columns]
    return [assemble(name, Contents(found[0][0].format, columns), reading)]


def _from_arrays(name: str, path: Path, reading: Reading) -> list[Recording]:
    can_seek = path.suffix.lower() == ".npy"
    with ARRAY_FILES[path.suffix.lower()](path) as (format, arrays):
        length = max((each.shape[-1] for each in arrays if rows.is_table(each)), default=0)
        if _by_rows(reading, length):
            return rows.array_rows(name, format, arrays, reading, can_seek)
        columns = columns_of(name, arrays, bool(reading.selectors))
        return [assemble(name, Contents(format, columns, can_seek), reading)]
