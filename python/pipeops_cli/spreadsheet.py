"""Results as CSV that a spreadsheet can open safely."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith((*"=+-@\t\r\n",))
    return f"'{value}" if is_formula else value


@contextmanager
def rows_to(
    path: str | None, columns: Sequence[str], inputs: Sequence[str], overwrite: bool
) -> Iterator[Callable[[Mapping[str, Any]], Any]]:
    """Gives a function that writes a row at once. It does nothing if there is no path."""
    if path is None:
        yield lambda row: None
        return
    target = Path(path)
    if target.is_file() and any(Path(each).exists() and target.samefile(each) for each in inputs):
        raise FileExistsError(f"{path} is one of the recordings; choose another name for --csv")
    if target.is_file() and not overwrite:
        raise FileExistsError(f"{path} exists; choose another name, or pass --overwrite")
    # Excel takes a file for UTF-8 only if it starts with the mark.
    with target.open("w", 1, "utf-8-sig", "backslashreplace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, columns))
        yield lambda row: writer.writerow([_cell(row.get(name)) for name in columns])
