"""One piece of work's result beside its rivals', and the verdict."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    peak_mb: float | None = None


@dataclass
class Result:
    section: str
    work: str
    ours: Timing
    target: float
    headline: str | None = None  # its name in the README's chart
    most_mb: float | None = None
    most_seconds: float | None = None
    memory_share: float | None = None
    floor: tuple[float, str] | None = None
    rivals: dict[str, Timing] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, fields):
        rivals = {name: Timing(*each) for name, each in fields["rivals"].items()}
        return cls(**fields | {"ours": Timing(*fields["ours"]), "rivals": rivals})

    @property
    def fastest(self):
        return min(self.rivals, key=lambda name: self.rivals[name].seconds)

    @property
    def ratio(self):
        return self.rivals[self.fastest].seconds / self.ours.seconds

    def faults(self):
        faults = [f"rival {name} is missing ({cause})" for name, cause in self.missing.items()]
        if self.rivals and self.ratio < self.target:
            faults.append(f"{self.ratio:.2f}x {self.fastest} is under the target of {self.target}x")
        if self.most_seconds and self.ours.seconds > self.most_seconds:
            faults.append(f"{self.ours.seconds:.3g} s is over the limit of {self.most_seconds:.3g}")
        if self.ours.peak_mb is not None:
            limit = self.most_mb
            if self.memory_share and self.rivals:
                limit = self.memory_share * self.rivals[self.fastest].peak_mb
            if limit and self.ours.peak_mb > limit:
                faults.append(f"{self.ours.peak_mb:.0f} MB is over the limit of {limit:.0f} MB")
        return faults

    def lines(self):
        def row(name, timing, note):
            memory = "" if timing.peak_mb is None else f"{timing.peak_mb:7.0f} MB"
            return f"  {name:32}{timing.seconds * 1e3:11.3f} ms {memory:10}  {note}"

        yield self.work
        verdict = f"{self.ratio:.2f}x the fastest rival" if self.rivals else "no rival"
        yield row("pipeops", self.ours, f"{verdict}, target {self.target}x")
        if self.floor:
            yield row("floor", Timing(self.floor[0]), self.floor[1])
        for name, timing in sorted(self.rivals.items(), key=lambda item: item[1].seconds):
            yield row(name, timing, f"{timing.seconds / self.ours.seconds:.2f}x")
        for name, cause in self.missing.items():
            yield f"  {name:32}MISSING: {cause}"
