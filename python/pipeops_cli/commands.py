"""Each command: a call to a public Python function, and its printout."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pipeops
from pipeops_cli import printing, spreadsheet

Settings = Sequence[tuple[str, Any]]
Rows = Iterable[Mapping[str, Any]]

_TIMES = ("path", "start", "end", "start_time", "end_time", "label", "confidence", "flag")


def demo(settings: Settings = (), as_json: bool = False, **arguments: Any) -> None:
    if "out" not in arguments:
        arguments.setdefault("report", "pipeops-demo.html")
    scores = pipeops.demo(**{**dict(settings), **arguments})
    print(json.dumps(scores) if as_json else printing.scores(scores, scores["report"]))


def simulate(**arguments: Any) -> None:
    print(f"Wrote simulated recordings, listed in {pipeops.simulate(**arguments)}")


def train(settings: Settings = (), **arguments: Any) -> None:
    model = pipeops.train(**{**dict(settings), **arguments})
    if os.environ.get("RANK", "0") == "0":
        print(printing.training(model.config.training, arguments["out"]))


def compare(settings: Settings = (), as_json: bool = False, **arguments: Any) -> None:
    result = pipeops.compare(**{**dict(settings), **arguments})
    print(json.dumps(result) if as_json else printing.comparison(result))


def evaluate(as_json: bool = False, **arguments: Any) -> None:
    scores = pipeops.evaluate(**arguments)
    print(json.dumps(scores) if as_json else printing.scores(scores, arguments.get("report")))


def predict(
    model: str,
    files: Sequence[str],
    events: bool = False,
    as_json: bool = False,
    csv: str | None = None,
    overwrite: bool = False,
    **arguments: Any,
) -> int:
    if "plot" in arguments and len(files) > 1:
        raise ValueError(f"--plot draws one recording, but there are {len(files)}; pass one")
    loaded, status = pipeops.load(model), 0
    columns = [*_TIMES, *(["windows"] if events else (f"p({each})" for each in loaded.labels))]
    with spreadsheet.rows_to(csv, columns, files, overwrite) as write:
        for file in files:
            try:
                results: Rows = pipeops.iter_predictions(loaded, file, **arguments)
                results = pipeops.merge_events(results) if events else results  # type: ignore[arg-type]
                _print(results, printing.predictions, as_json, lambda row: write(_flat(row)))
            except BrokenPipeError:
                raise
            except Exception as error:  # the other files are still worth doing
                printing.print_error(error, file)
                status = 1
    return status


def _flat(result: Mapping[str, Any]) -> dict[str, Any]:
    chances = result.get("probabilities") or {}
    spread = {f"p({label})": chance for label, chance in chances.items()}
    return {"confidence": chances.get(result["label"]), **result, **spread}


def _print(
    results: Rows,
    as_text: Callable[[Rows], Iterable[str]],
    as_json: bool,
    write: Callable[..., Any],
) -> None:
    def written() -> Iterator[Mapping[str, Any]]:
        for result in results:
            write(result)
            yield result

    for line in map(json.dumps, written()) if as_json else as_text(written()):
        print(line, flush=True)


def hits(
    as_json: bool = False, csv: str | None = None, overwrite: bool = False, **arguments: Any
) -> None:
    found, columns = pipeops.hits(**arguments), ["path", "channel", *pipeops.signals.Hit._fields]
    with spreadsheet.rows_to(csv, columns, [arguments["source"]], overwrite) as write:
        _print(found, printing.hits, as_json, write)


def echoes(
    as_json: bool = False, csv: str | None = None, overwrite: bool = False, **arguments: Any
) -> None:
    found, columns = pipeops.echoes(**arguments), ["path", "channel", *pipeops.signals.Echo._fields]
    inputs = [arguments[name] for name in ("source", "sweep") if name in arguments]
    with spreadsheet.rows_to(csv, columns, inputs, overwrite) as write:
        _print(found, printing.echoes, as_json, write)


def scalogram(**arguments: Any) -> None:
    pipeops.plot_scalogram(**arguments)
    print(f"Wrote {arguments['out']}")


def vmd(**arguments: Any) -> None:
    pipeops.plot_vmd(**arguments)
    print(f"Wrote {arguments['out']}")


def info(as_json: bool = False, **arguments: Any) -> None:
    facts = pipeops.info(**arguments)
    print(json.dumps(facts) if as_json else "\n".join(printing.facts(facts)))
