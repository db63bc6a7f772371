"""The state of an unfinished training run, from which it goes on to the same result."""

import json
import time
from pathlib import Path
from typing import Any

import safetensors

from pipeops._files import replacing
from pipeops.estimators.serialising import serialised

Tensors = dict[str, dict[str, Any]]

# Training goes on for at least this many times as long as a save took, before the next save.
_WORK_PER_SAVE = 50


class Checkpoint:
    """``run`` is everything that decides the result: the data, the settings and the seed.

    ``replaces`` is the ``model_id`` of the one model that the run was told to overwrite, if any.
    """

    def __init__(self, path: Path, run: dict[str, Any]):
        self.path, self.run = path, run
        self._next_save = 0.0
        self.replaces: str | None = None
        self.state: tuple[Tensors, dict[str, Any]] | None = None

    def save_if_due(self, tensors: Tensors, values: dict[str, Any]) -> None:
        began = time.monotonic()
        if began < self._next_save:
            return
        flat = {
            f"{part}/{name}": tensor
            for part, named in tensors.items()
            for name, tensor in named.items()
        }
        notes = {"run": json.dumps(self.run), "values": json.dumps(values)}
        if self.replaces:
            notes["replaces"] = self.replaces
        with replacing(self.path) as file:
            file.write(serialised(flat, notes))
        self._next_save = began + (1 + _WORK_PER_SAVE) * (time.monotonic() - began)

    def load(self) -> None:
        """Sets ``state`` from the file, if any. Raises if that is damaged or another run's."""
        if not self.path.is_file():
            return
        tensors: Tensors = {}
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                run, values = (json.loads(file.metadata()[key]) for key in ("run", "values"))
                replaces = file.metadata().get("replaces")
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    part, name = key.split("/", 1)
                    tensors.setdefault(part, {})[name] = file.get_tensor(key).clone()
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
            raise ValueError(
                f"{self.path} is damaged; pass --overwrite in place of --resume to start again"
            ) from None
        check_same_run(self.path.parent, run, self.run)
        self.state, self.replaces = (tensors, values), replaces


def check_same_run(folder: Path, then: dict[str, Any], now: dict[str, Any]) -> None:
    for key, value in now.items():
        if then.get(key) != value:
            change = "other data" if key == "data" else f"{key} {then.get(key)}, not {value}"
            raise ValueError(
                f"the run in {folder} had {change}; resume it with the same data and settings, "
                "choose another folder, or pass --overwrite"
            )
