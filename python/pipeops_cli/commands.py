"""Each command: a call to a public Python function, and its printout."""

import json
from collections.abc import Sequence
from typing import Any

import pipeops
from pipeops_cli import printing

Settings = Sequence[tuple[str, Any]]


def demo(settings: Settings = (), as_json: bool = False, **arguments: Any) -> None:
    scores = pipeops.demo(**{**dict(settings), **arguments})
    print(json.dumps(scores) if as_json else printing.scores(scores))


def simulate(**arguments: Any) -> None:
    print(f"Wrote simulated recordings, listed in {pipeops.simulate(**arguments)}")


def train(settings: Settings = (), **arguments: Any) -> None:
    model = pipeops.train(**{**dict(settings), **arguments})
    print(printing.training(model.config.training, arguments["out"]))


def evaluate(as_json: bool = False, **arguments: Any) -> None:
    scores = pipeops.evaluate(**arguments)
    print(json.dumps(scores) if as_json else printing.scores(scores))


def predict(model: str, files: Sequence[str], as_json: bool = False, **arguments: Any) -> int:
    loaded, status = pipeops.load(model), 0
    for file in files:
        try:
            results = pipeops.iter_predictions(loaded, file, **arguments)
            for line in map(json.dumps, results) if as_json else printing.predictions(results):
                print(line)
        except BrokenPipeError:
            raise
        except printing.USER_ERRORS as error:  # the other files are still worth doing
            printing.print_error(error)
            status = 1
    return status


def scalogram(**arguments: Any) -> None:
    pipeops.plot_scalogram(**arguments)
    print(f"Wrote {arguments['out']}")


def vmd(**arguments: Any) -> None:
    pipeops.plot_vmd(**arguments)
    print(f"Wrote {arguments['out']}")


def info(as_json: bool = False, **arguments: Any) -> None:
    facts = pipeops.info(**arguments)
    print(json.dumps(facts) if as_json else "\n".join(printing.facts(facts)))
