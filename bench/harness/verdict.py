"""Holds a result to its targets."""

from typing import NamedTuple


class KnownMiss(NamedTuple):
    """A ratio that is under its target for a known cause. It still fails under `least`."""

    least: float
    cause: str


class Shortfall(NamedTuple):
    """A ratio that is under its target. `name` is its key in the table of known misses."""

    name: str
    rival: str
    ratio: float
    target: float

    def __str__(self):
        return f"{self.ratio:.2f}x {self.rival} is under the target of {self.target:g}x"


class Verdict(NamedTuple):
    faults: list[str]  # any of these fails the row
    excused: list[str]  # known misses that are at or over their least ratios

    @property
    def missed(self):
        return bool(self.faults or self.excused)


def shortfalls(result):
    """Returns each of the result's ratios that is under its target."""
    if result.ours is None or not result.rivals:
        return []
    ratios = []
    if result.targets.ratio is not None:
        ratios.append((result.work, result.strongest, result.targets.ratio))
    for rival, target in result.targets.ratio_against.items():
        if rival in result.rivals:
            ratios.append((f"{result.work}, against {rival}", rival, target))
    return [
        Shortfall(name, rival, result.ratio(rival), target)
        for name, rival, target in ratios
        if result.ratio(rival) < target
    ]


def _exceeded_limits(result):
    ours, targets = result.ours, result.targets
    if targets.most_seconds and ours.seconds > targets.most_seconds:
        yield f"{ours.seconds:.3g} s is over the limit of {targets.most_seconds:.3g} s"
    if targets.most_mb and ours.peak_mb is not None and ours.peak_mb > targets.most_mb:
        yield f"{ours.peak_mb:.0f} MB is over the limit of {targets.most_mb:.0f} MB"
    if targets.most_of_floor and ours.seconds > targets.most_of_floor * result.floor_seconds:
        multiple = ours.seconds / result.floor_seconds
        yield f"{multiple:.2f}x the floor is over the limit of {targets.most_of_floor:g}x"
    if targets.most_for_variants:
        for name, timing in result.variants.items():
            multiple = timing.seconds / ours.seconds
            if multiple > targets.most_for_variants:
                yield f"{name} takes {multiple:.2f}x as long, over {targets.most_for_variants:g}x"


def judge(result, known_misses):
    """Returns the verdict on a result. A known miss excuses one ratio, and nothing else."""
    faults = [f"{side} failed: {cause}" for side, cause in result.failures.items()]
    excused = []
    for shortfall in shortfalls(result):
        known = known_misses.get(shortfall.name)
        if known is None:
            faults.append(str(shortfall))
        elif shortfall.ratio < known.least:
            faults.append(f"{shortfall}, and under the {known.least:g}x that its known miss allows")
        else:
            excused.append(f"{shortfall}. {known.cause}")
    if result.ours is not None:
        faults.extend(_exceeded_limits(result))
    return Verdict(faults, excused)
