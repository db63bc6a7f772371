"""Writes files and folders whole or not at all, and never over someone's work."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeops.data.recordings import PathLike

PARTIAL = ".partial"


def check_free(folder: PathLike, ours: Collection[str] = ()) -> None:
    """Raises unless the folder can be written to, and is new or holds only those names."""
    folder = Path(folder)
    existing = next(
        each for each in (folder.absolute(), *folder.absolute().parents) if each.exists()
    )
    if not existing.is_dir():
        raise FileExistsError(f"{existing} is a file; choose a new folder to write to")
    if not os.access(existing, os.W_OK):
        raise PermissionError(f"{existing} cannot be written to; choose another folder")
    if folder.exists() and {each.name for each in folder.iterdir()} - set(ours):
        raise FileExistsError(f"{folder} holds other files; choose a new or empty folder")


@contextmanager
def new_folder(folder: PathLike) -> Iterator[Path]:
    """Gives a folder to fill, which takes the place of ``folder`` if all goes well."""
    check_free(folder)
    folder = Path(folder).resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # One that exists may be a mount point or a shell's working directory, so it is filled instead.
    fill = folder.exists()
    with tempfile.TemporaryDirectory(
        prefix=f".{folder.name}-", dir=folder if fill else folder.parent
    ) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        yield new
        if fill:
            for each in list(new.iterdir()):
                each.replace(folder / each.name)
        else:
            new.rename(folder)


def write_durably(path: Path, content: bytes) -> None:
    """Returns once the bytes are on the disk, so that a later rename cannot overtake them."""
    try:
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def replace_file(path: Path, content: bytes) -> None:
    """Leaves the old file or the new one, whenever the process dies."""
    partial = path.with_name(path.name + PARTIAL)
    write_durably(partial, content)
    partial.replace(path)


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; pass the name of a file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path.parent} is not a folder; make it first")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(
            f"{path.parent.absolute()} cannot be written to; choose another folder"
        )
