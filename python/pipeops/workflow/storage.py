"""A saved model's folder: which files it has, and how they are replaced in one step.

config.json holds the hash of the weights, and is the last thing to change. New weights wait beside
the old ones until it names them, so a folder holds one whole model whenever the process dies.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from pipeops.data.folders import PARTIAL, check_free, replace_file, write_durably
from pipeops.data.recordings import PathLike

CONFIG, CHECKPOINT = "config.json", "unfinished-run.safetensors"
NETWORK, PIPELINE = "model.safetensors", "model.skops"
_FILES = (CONFIG, NETWORK, PIPELINE, CHECKPOINT)


def holds_model(folder: PathLike) -> bool:
    config = Path(folder, CONFIG)
    return config.is_file() and all(
        key in config.read_bytes() for key in (b'"format_version"', b'"trained_on"')
    )


def check_target(folder: PathLike, overwrite: bool) -> None:
    """Raises unless a model may be saved there. Other programs use these file names too."""
    ours = [CHECKPOINT, *(name + PARTIAL for name in _FILES)]
    # A file that turned up during a run, such as its log, must not cost the run.
    if Path(folder, CHECKPOINT).is_file():
        ours += {each.name for each in Path(folder).iterdir()} - set(_FILES)
    check_free(folder, [*ours, *_FILES] if holds_model(folder) else ours)
    if holds_model(folder) and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a model; choose another folder, or pass --overwrite"
        )


def write(folder: Path, fields: dict[str, Any], name: str, weights: bytes) -> None:
    config = json.dumps({**fields, "sha256": hashlib.sha256(weights).hexdigest()}, indent=1)
    folder.mkdir(parents=True, exist_ok=True)
    settle(folder)
    write_durably(folder / (name + PARTIAL), weights)
    replace_file(folder / CONFIG, config.encode())
    settle(folder)
    (folder / (PIPELINE if name == NETWORK else NETWORK)).unlink(missing_ok=True)


def settle(folder: Path) -> None:
    """Finishes a save that got as far as config.json, and clears away one that did not."""
    config = (folder / CONFIG).read_bytes() if holds_model(folder) else b""
    for name in _FILES:
        waiting = folder / (name + PARTIAL)
        if waiting.is_file():
            named = _hash(waiting).encode() in config
            waiting.replace(folder / name) if named else waiting.unlink()


def weights_file(folder: Path, name: str, sha256: str | None) -> Path:
    """The file with that hash. Format 1 has none."""
    found = [each for each in (folder / name, folder / (name + PARTIAL)) if each.is_file()]
    if not found:
        raise ValueError(f"{name} is missing")
    for path in found:
        if sha256 in (None, _hash(path)):
            return path
    raise ValueError(f"{name} has changed since it was saved")


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_config(folder: Path) -> dict[str, Any]:
    if not (folder / CONFIG).is_file():
        if (folder / CHECKPOINT).is_file():
            raise FileNotFoundError(
                f"{folder} holds an unfinished run; repeat its `pipeops train` with --resume"
            )
        raise FileNotFoundError(
            f"{folder} has no {CONFIG}; pass a folder that `pipeops train` wrote"
        )
    try:
        return dict(json.loads((folder / CONFIG).read_text("utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise damaged(folder, error) from error


def damaged(folder: Path, error: Exception) -> ValueError:
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return ValueError(f"{folder} is damaged ({cause}); restore it from a copy or train again")
