"""Writes a folder whole or not at all, and never over someone's files."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeops.data.recordings import PathLike


def check_free(
    folder: PathLike, replaceable: Collection[str] = (), overwrite: bool = False
) -> None:
    """Raises unless the folder is new, empty or, with ``overwrite``, holds only those names."""
    folder = Path(folder)
    existing = next(
        each for each in (folder.absolute(), *folder.absolute().parents) if each.exists()
    )
    if not existing.is_dir():
        raise FileExistsError(f"{existing} is a file; choose a new folder to write to")
    if not os.access(existing, os.W_OK):
        raise PermissionError(f"{existing} cannot be written to; choose another folder")
    names = {each.name for each in folder.iterdir()} if folder.exists() else set()
    if names - set(replaceable):
        raise FileExistsError(f"{folder} holds other files; choose a new or empty folder")
    if names and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a model; choose another folder, or pass --overwrite"
        )


@contextmanager
def new_folder(
    folder: PathLike, replaceable: Collection[str] = (), overwrite: bool = False
) -> Iterator[Path]:
    """Gives a folder to fill, which takes the place of ``folder`` if all goes well."""
    check_free(folder, replaceable, overwrite)
    folder = Path(folder).resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A mount point or a shell's working directory cannot be swapped, so it is filled instead.
    swap = not (
        os.path.ismount(folder) or folder == Path.cwd() or not os.access(folder.parent, os.W_OK)
    )
    with tempfile.TemporaryDirectory(
        prefix=f".{folder.name}-", dir=folder.parent if swap else folder
    ) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        if not swap:
            for each in new.iterdir():
                each.replace(folder / each.name)
            return
        check_free(folder, replaceable, overwrite)
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
