"""Results as text for people."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

USER_ERRORS = (ValueError, TypeError, OSError, MemoryError)

_FLAGS = {
    "flat": "a channel is flat: check the sensor",
    "not-finite": "samples are NaN or infinite",
    "level": "level far outside the training range: check gain and units",
}


def print_error(error: BaseException) -> None:
    print("pipeops:", " ".join(str(error).split()) or type(error).__name__, file=sys.stderr)


def facts(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}:"
            yield from facts(value, indent + "  ")
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list) else value
            yield f"{indent}{name}: {text}"


def training(record: Mapping[str, Any], folder: str) -> str:
    best, history = record["best_epoch"], record["history"]
    accuracy = history[best - 1].get("val_accuracy")
    score = "no validation data" if accuracy is None else f"validation accuracy {accuracy:.3f}"
    return f"Saved {folder}: epoch {best} of {len(history)}, {score}"


def scores(result: Mapping[str, Any]) -> str:
    part = "the test split" if result["split"] == "test" else "all the data"
    noise = "" if result["snr"] is None else f", with white noise at {result['snr']:g} dB"
    lines = [
        f"accuracy {result['accuracy']:.3f}, macro F1 {result['macro_f1']:.3f}",
        f"on {part}: {result['windows']} windows of {result['recordings']} recordings{noise}",
    ]
    if result.get("simulated"):
        lines.append("The recordings are simulated: this says nothing about real pipes.")
    if result["within_recording"]:
        lines.append(
            "Other parts of these recordings were trained on: new recordings may score lower."
        )
    lines += [
        f"Not scored: {count} {why} window(s)." for why, count in result["skipped_windows"].items()
    ]
    if result["trained_groups"] and not result["within_recording"]:
        groups = ", ".join(result["trained_groups"])
        lines.append(
            f"The model was trained on these groups, so new ones may score lower: {groups}"
        )
    if count := result["unusual_level_windows"]:
        lines.append(f"{count} window(s) have a {_FLAGS['level']}.")
    if absent := [label for label, each in result["classes"].items() if not each["windows"]]:
        lines.append(f"No windows of: {', '.join(absent)}")
    width = max(len("class"), *map(len, result["labels"]))
    lines += ["", f"{'class':{width}}  precision  recall     F1  windows  most often taken for"]
    for (label, each), row in zip(result["classes"].items(), result["confusion"], strict=True):
        mistakes = (pair for pair in zip(row, result["labels"], strict=True) if pair[1] != label)
        count, other = max(mistakes)
        if each["windows"]:
            lines.append(
                f"{label:{width}}  {each['precision']:9.3f}  {each['recall']:6.3f}  "
                f"{each['f1']:5.3f}"
                f"  {each['windows']:7d}" + (f"  {other} ({count})" if count else "")
            )
    return "\n".join(lines)


def predictions(results: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """One recording's windows, and then how many each class had."""
    counts: Counter[str] = Counter()
    for result in results:
        if not counts:
            yield result["path"]
        label = result["label"]
        verdict = "no class" if label is None else f"{result['probabilities'][label]:4.0%}  {label}"
        warning = f"  ({_FLAGS[result['flag']]})" if result["flag"] else ""
        yield f"  {result['start']:9.3f} to {result['end']:9.3f} s  {verdict}{warning}"
        counts["no class" if label is None else label] += 1
    summary = ", ".join(f"{label} {count}" for label, count in counts.most_common())
    yield f"  {counts.total()} windows: {summary}"
