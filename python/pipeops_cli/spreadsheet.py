"""Results as CSV that a spreadsheet can open safely."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pipeops_cli.printing import Rows


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith((*"=+-@\t\r\n",))
    return f"'{value}" if is_formula else value


class Spreadsheet:
    """The file is opened only once there is a result, so a command that fails costs no old one."""

    def __init__(
        self, path: str | None, columns: Sequence[str], inputs: Sequence[str], overwrite: bool
    ):
        self._path, self._columns, self._mode = path, columns, "w"
        if path and (target := Path(path)).is_file():
            if any(Path(each).exists() and target.samefile(each) for each in inputs):
                raise FileExistsError(
                    f"{path} is one of the recordings; choose another name for --csv"
                )
            if not overwrite:
                raise FileExistsError(f"{path} exists; choose another name, or pass --overwrite")

    def passing(self, results: Rows) -> Rows:
        """Yields each result once it is written. With no path, nothing is written."""
        return results if self._path is None else self._written(Path(self._path), iter(results))

    def _written(self, path: Path, results: Iterator[Mapping[str, Any]]) -> Rows:
        first = list(islice(results, 1))
        # Excel takes a file for UTF-8 only if it starts with the mark.
        with path.open(self._mode, 1, "utf-8-sig", "backslashreplace", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            if self._mode == "w":
                writer.writerow(map(_cell, self._columns))
            self._mode = "a"
            for result in chain(first, results):
                row = _flat(result)
                writer.writerow([_cell(row.get(name)) for name in self._columns])
                yield result


def _flat(result: Mapping[str, Any]) -> dict[str, Any]:
    chances = result.get("probabilities") or {}
    spread = {f"p({label})": chance for label, chance in chances.items()}
    return {"confidence": chances.get(result.get("label")), **result, **spread}
