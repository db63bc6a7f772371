"""Writes results as text: for the terminal, and as the Markdown tables of the docs."""

from harness.verdict import judge, shortfalls


def milliseconds(seconds):
    """Returns a time in milliseconds, to three significant figures."""
    rounded = float(f"{1e3 * seconds:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def times(ratio):
    if ratio < 2:
        return f"{ratio:.2f}x"
    return f"{ratio:.1f}x" if ratio < 20 else f"{ratio:,.0f}x"


def _megabytes(timing):
    return "" if timing.peak_mb is None else f"{timing.peak_mb:,.0f}"


def _by_speed(rivals):
    return sorted(rivals, key=lambda name: rivals[name].seconds)


def _targets(result):
    against = [f"{ratio:g}x {name}" for name, ratio in result.targets.ratio_against.items()]
    overall = [] if result.targets.ratio is None else [f"{result.targets.ratio:g}x"]
    return "; ".join(overall + against) or "none"


def printed_lines(result):
    """Yields the terminal's lines for a result, with every side."""

    def line(name, timing, note):
        return f"  {name:36}{milliseconds(timing.seconds):>9} ms  {note}"

    yield result.work
    if result.ours is not None:
        memory = "" if result.ours.peak_mb is None else f", peak {_megabytes(result.ours)} MB"
        yield line("pipeops", result.ours, f"target {_targets(result)}{memory}")
        others = result.variants | result.rivals
        for name in _by_speed(others):
            yield line(name, others[name], times(others[name].seconds / result.ours.seconds))
    for name, cause in result.failures.items():
        yield f"  {name:36}FAILED: {cause}"


def _table(rows):
    """Returns a table of rows, each of which maps the headings to its cells. None if empty."""
    if not rows:
        return None
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def races(results, known_misses):
    """Returns the table of rows that have targets."""

    def row(result):
        strongest, *others = _by_speed(result.rivals)
        missed = ", **missed**" if judge(result, known_misses).missed else ""
        return {
            "work": result.work,
            "pipeops, ms": milliseconds(result.ours.seconds),
            "strongest rival": strongest,
            "rival, ms": milliseconds(result.rivals[strongest].seconds),
            "ratio": times(result.ratio()),
            "target": _targets(result) + missed,
            "peak MB": _megabytes(result.ours),
            "other rivals, ms": "; ".join(
                f"{name} {milliseconds(result.rivals[name].seconds)}" for name in others
            ),
        }

    return _table([row(result) for result in results])


def untargeted(results):
    """Returns the table of rows that are only published."""
    return _table(
        [
            {
                "work": result.work,
                "pipeops, ms": milliseconds(result.ours.seconds),
                "strongest rival": result.strongest,
                "rival, ms": milliseconds(result.rivals[result.strongest].seconds),
                "ratio": times(result.ratio()),
            }
            for result in results
        ]
    )


def misses(results, known_misses):
    """Returns the table of ratios that are under their targets, with their known causes."""
    rows = []
    for result in results:
        for shortfall in shortfalls(result):
            known = known_misses.get(shortfall.name)
            rows.append(
                {
                    "work": shortfall.name,
                    "ratio": times(shortfall.ratio),
                    "target": f"{shortfall.target:g}x",
                    "fails under": f"{known.least if known else shortfall.target:g}x",
                    "cause": known.cause if known else "The cause is not known.",
                }
            )
    return _table(rows) or "Every ratio meets its target."


def training(results):
    def row(result):
        ((name, earlier),) = result.rivals.items()
        return {
            "work": result.work,
            "seconds": f"{result.ours.seconds:.0f}",
            f"{name}, seconds": f"{earlier.seconds:.0f}",
            "ratio": times(result.ratio()),
            "target": _targets(result) + (", **missed**" if shortfalls(result) else ""),
            "peak MB": _megabytes(result.ours),
            f"{name}, MB": _megabytes(earlier),
        }

    return _table([row(result) for result in results])


def growth(results):
    def row(result):
        (larger,) = result.variants.values()
        return {
            "work": result.work,
            "ms": milliseconds(result.ours.seconds),
            "at ten times the length": milliseconds(larger.seconds),
            "growth": times(larger.seconds / result.ours.seconds),
            "peak MB": _megabytes(result.ours),
            "at ten times": _megabytes(larger),
        }

    return _table([row(result) for result in results])


def gpu(results, known_misses):
    def row(result):
        triton = result.variants.get("triton")
        rival, ratio = "", ""
        if result.stronger_rival:
            ratio = f"not raced against {result.stronger_rival}"
        elif result.rivals:
            rival = milliseconds(result.rivals[result.strongest].seconds)
            ratio = times(result.ratio())
        verdict = judge(result, known_misses)
        return {
            "work": result.work,
            "CUDA, ms": milliseconds(result.ours.seconds),
            "rival, ms": rival,
            "times faster": ratio,
            "over the floor": times(result.ours.seconds / result.floor_seconds),
            "Triton, ms": milliseconds(triton.seconds) if triton else "",
            "targets": "**missed**" if verdict.missed else "met",
        }

    return _table([row(result) for result in results])


def headline_rows(results):
    """Returns the first row under each headline."""
    rows = {}
    for result in results:
        if result.headline:
            rows.setdefault(result.headline, result)
    return list(rows.values())


def headlines(results):
    """Returns the README's table, with a ratio against the usual package and the strongest rival.

    A package that cannot run a headline's first row has a later row under the same headline.
    """

    def sizes(result):
        return result.work.partition(", ")[2]

    def against_package(first):
        for result in results:
            if result.headline == first.headline and result.popular:
                cell = f"{times(result.ratio(result.popular))} {result.popular}"
                return cell if result is first else f"{cell} (at {sizes(result)})"
        return ""

    return _table(
        [
            {
                "work": result.work,
                "ms": milliseconds(result.ours.seconds),
                "against what people use": against_package(result),
                "against the strongest rival": f"**{times(result.ratio())}** {result.strongest}",
            }
            for result in headline_rows(results)
        ]
    )
