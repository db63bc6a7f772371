"""The result for a window, and the events into which windows merge."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NotRequired, TypedDict

from pipeops.data.annotations import Clock


class Prediction(TypedDict):
    path: str
    start: float
    end: float
    start_time: NotRequired[str]
    end_time: NotRequired[str]
    label: str | None
    probabilities: dict[str, float] | None
    flag: str | None


class Event(TypedDict):
    path: str
    start: float
    end: float
    start_time: NotRequired[str]
    end_time: NotRequired[str]
    label: str | None
    confidence: float | None
    flag: str | None
    windows: int


def merge_events(predictions: Iterable[Prediction]) -> Iterator[Event]:
    """Joins each run of windows with one label and flag, and yields it as soon as it has ended.

    ``confidence`` is the label's mean probability. Where the windows of two events overlap, the
    border lies in the middle of the overlap. No event crosses a gap in a log.
    """
    event: Event | None = None
    last: Prediction | None = None
    for window in predictions:
        start = window["start"]
        if event and last:
            touches = window["path"] == last["path"] and last["start"] < start <= last["end"]
            same = (window["label"], window["flag"]) == (event["label"], event["flag"])
            if touches and not same:
                start = (start + last["end"]) / 2
                _end(event, last, start)
            if not (touches and same):
                yield event
                event = None
        event = event or _opened(window, start)
        _extend(event, window)
        last = window
    if event:
        yield event


def _clock(window: Prediction, seconds: float) -> str:
    text = window["start_time"]
    has_date = "T" in text
    origin = datetime.fromisoformat(text if has_date else f"1970-01-01T{text}")
    return Clock(origin, has_date).text(seconds - window["start"])


def _opened(window: Prediction, start: float) -> Event:
    event = Event(
        path=window["path"],
        start=start,
        end=start,
        label=window["label"],
        confidence=None,
        flag=window["flag"],
        windows=0,
    )
    if "start_time" in window:
        event["start_time"] = _clock(window, start)
    return event


def _end(event: Event, window: Prediction, seconds: float) -> None:
    event["end"] = seconds
    if "start_time" in window:
        event["end_time"] = _clock(window, seconds)


def _extend(event: Event, window: Prediction) -> None:
    _end(event, window, window["end"])
    event["windows"] += 1
    if window["probabilities"] and window["label"] is not None:
        mean = event["confidence"] or 0.0
        latest = window["probabilities"][window["label"]]
        event["confidence"] = mean + (latest - mean) / event["windows"]
