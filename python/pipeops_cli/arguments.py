"""The commands' arguments. One that is left out is not passed on, so defaults live in Python."""

import argparse
import json
import re
from importlib.metadata import version
from typing import Any, NoReturn

_DATA = "a folder with a subfolder per class, or a manifest CSV with path,label"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any):
        super().__init__(**settings, argument_default=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    key = key.strip().replace("-", "_")
    literal = value.strip().lower().replace("none", "null").strip("()[]")
    literal = re.sub(r"(?<!\d)\.(?=\d)", "0.", literal)  # JSON has no .5
    try:
        return key, json.loads(f"[{literal}]" if "," in literal else literal)
    except json.JSONDecodeError:
        return key, value


def _shared() -> dict[str, _Parser]:
    """Options that several commands take, each defined once."""
    shared = {
        name: _Parser(add_help=False) for name in ("reading", "json", "seed", "training", "picture")
    }
    shared["reading"].add_argument(
        "--sample-rate", type=float, metavar="HZ", help="the true rate, in place of the files' own"
    )
    shared["json"].add_argument("--json", action="store_true", dest="as_json", help="print JSON")
    shared["seed"].add_argument("--seed", type=int, metavar="N", help="fixes all randomness (0)")
    training = shared["training"]
    training.add_argument("--model", metavar="NAME", help="see `pipeops info` (cnn-gru)")
    training.add_argument("--epochs", type=int, metavar="N", help="the most passes over the data")
    training.add_argument(
        "--set",
        type=_setting,
        action="append",
        dest="settings",
        metavar="KEY=VALUE",
        help="a model option or training setting, such as dcn=false; may be repeated",
    )
    picture = shared["picture"]
    picture.add_argument("source", metavar="FILE", help="WAV or FLAC")
    picture.add_argument("--out", required=True, metavar="PICTURE", help="PNG, JPEG, SVG or PDF")
    picture.add_argument(
        "--channel", type=int, metavar="N", help="the one to draw, counting from 1"
    )
    picture.add_argument("--start", type=float, metavar="SECONDS")
    picture.add_argument("--end", type=float, metavar="SECONDS")
    return shared


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="pipeops", description="Finds leaks and faults in pipeline recordings.")
    top.add_argument("--version", action="version", version=f"pipeops {version('pipeops')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    shared = _shared()

    def command(name: str, purpose: str, *options: str) -> Any:
        parents = [shared[each] for each in options]
        return commands.add_parser(
            name, help=purpose, description=purpose, parents=parents
        ).add_argument

    add = command(
        "demo", "simulate recordings, train on them and score", "training", "seed", "json"
    )
    add("--out", metavar="DIR", help="a new folder in which to keep the data and the model")

    add = command("simulate", "write simulated recordings and their manifest", "seed")
    add("name", metavar="NAME", help="the model whose data to simulate")
    add("--out", required=True, metavar="DIR", help="a new folder")
    add("--recordings", type=int, metavar="N", help="for each class")
    add("--seconds", type=float, help="the length of each")
    add("--sample-rate", type=int, metavar="HZ")
    add("--n-channels", type=int, metavar="N")

    add = command("train", "train a model on labelled recordings", "training", "seed", "reading")
    add("data", metavar="DATA", help=_DATA)
    add("--out", required=True, metavar="DIR", help="a new folder for the model")
    add("--window", type=float, metavar="SECONDS", help="the length of what is classified")
    add("--recipe", choices=("default", "paper"), help="the training settings to start from")
    add("--device", choices=("auto", "cpu"), help="auto takes a GPU if there is one")
    add("--mixed-precision", choices=("no", "bf16", "fp16"))
    add("--overwrite", action="store_true", help="replace a model that is already in DIR")

    add = command(
        "evaluate", "score a model on data that it has not seen", "seed", "reading", "json"
    )
    add("model", metavar="MODEL", help="a folder that train wrote")
    add("data", metavar="DATA", help=_DATA)
    add("--snr", type=float, metavar="DB", help="add white noise this far under the signal")

    add = command("predict", "give each window of recordings a class", "reading", "json")
    add("model", metavar="MODEL", help="a folder that train wrote")
    add("files", nargs="+", metavar="FILE", help="WAV or FLAC")

    add = command("scalogram", "draw a recording's scalogram", "picture", "reading")
    add("--low", type=float, metavar="HZ", help="the lowest frequency")
    add("--high", type=float, metavar="HZ", help="the highest frequency")
    add("--omega0", type=float, help="larger is finer in frequency and coarser in time (6)")

    add = command("vmd", "draw a recording's modes with their spectra", "picture", "reading")
    add("--modes", type=int, dest="n_modes", metavar="K", help="how many; chosen if left out")
    add("--alpha", type=float, help="larger makes narrower modes (2000)")

    add = command("info", "show the back ends and versions, or describe a file or model", "json")
    add("path", nargs="?", metavar="FILE", help="a recording, or a model's folder")
    return top
