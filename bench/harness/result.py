"""The figures of one row of the benchmark, on the CPU or on a GPU."""

from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median time of one call
    peak_mb: float | None = None  # how far one call raises resident memory


@dataclass(frozen=True, kw_only=True)
class Targets:
    """What a row must reach. A row with none of these is only published."""

    ratio: float | None = None  # the least ratio against the strongest rival
    ratio_against: dict[str, float] = field(default_factory=dict)  # the same, against named rivals
    most_seconds: float | None = None
    most_mb: float | None = None
    most_of_floor: float | None = None  # the most that our time may be, as a multiple of the floor
    most_for_variants: float | None = None  # the same for a variant, as a multiple of our time


@dataclass(kw_only=True)
class Result:
    """One piece of work, timed for pipeops and for each rival.

    Attributes:
        section: The table of the docs in which the row belongs.
        work: The row's name, which gives its shape.
        ours: Our timing, or None if our side failed.
        variants: Other runs of our own code, such as the Triton kernels or a longer input.
        failures: Why each side that has no timing, or gave a wrong answer, failed.
        floor_seconds: A lower bound on the time of the work.
        headline: The name under which the README shows the row.
        popular: The rival that is the package which most people use for this work.
        stronger_rival: A rival that is thought stronger than those that ran. No ratio is
            published for such a row.
    """

    section: str
    work: str
    ours: Timing | None
    targets: Targets = field(default_factory=Targets)
    rivals: dict[str, Timing] = field(default_factory=dict)
    variants: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    floor_seconds: float | None = None
    headline: str | None = None
    popular: str | None = None
    stronger_rival: str | None = None

    @property
    def strongest(self):
        """The name of the fastest rival."""
        return min(self.rivals, key=lambda name: self.rivals[name].seconds)

    def ratio(self, rival=None):
        """Returns how many times faster we are than a rival, by default the strongest."""
        return self.rivals[rival or self.strongest].seconds / self.ours.seconds

    def to_json(self):
        """Returns the fields as plain values, without those that are empty."""

        def filled(pairs):
            return {name: value for name, value in pairs if value is not None and value != {}}

        return asdict(self, dict_factory=filled)

    @classmethod
    def from_json(cls, fields):
        def timings(group):
            return {name: Timing(**timing) for name, timing in fields.get(group, {}).items()}

        nested = {
            "ours": Timing(**fields["ours"]) if "ours" in fields else None,
            "targets": Targets(**fields.get("targets", {})),
            "rivals": timings("rivals"),
            "variants": timings("variants"),
        }
        return cls(**fields | nested)
