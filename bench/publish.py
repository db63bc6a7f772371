"""Turns the benchmark's results into the docs' tables and the README's chart."""

import argparse
import json
import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from race import Result

_SECTIONS = {
    "operators": ("cwt", "deform", "scan", "vmd"),
    "compat": ("compat",),
    "layers": ("layers",),
    "models": ("models",),
    "commands": ("commands",),
}


def _figure(value):
    """To three significant figures."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{value:#.3g}"


def _ms(seconds):
    return _figure(1e3 * seconds)


def _times(ratio):
    return f"{ratio:.2f}x" if ratio < 2 else f"{ratio:.1f}x" if ratio < 20 else f"{ratio:,.0f}x"


def _mb(megabytes):
    return "" if megabytes is None else f"{megabytes:,.0f}"


def _table(heads, rows):
    if not rows:
        return None
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])


def _floor(result):
    return f"{_times(result.ours.seconds / result.floor[0])}, {result.floor[1]}"


_COLUMNS = {
    "work": lambda result: result.work,
    "pipeops, ms": lambda result: _ms(result.ours.seconds),
    "fastest rival": lambda result: result.fastest,
    "rival, ms": lambda result: _ms(result.rivals[result.fastest].seconds),
    "ratio": lambda result: _times(result.ratio) + (", **missed**" if result.faults() else ""),
    "target": lambda result: f"{result.target:g}x",
    "peak MB": lambda result: _mb(result.ours.peak_mb),
    "over the floor": lambda result: _floor(result) if result.floor else "",
}


def _races(results, columns):
    heads = list(_COLUMNS)[:columns]
    return _table(heads, [[_COLUMNS[head](result) for head in heads] for result in results])


def _growth(rows):
    def cells(work, usual, tenfold):
        times = _ms(usual[0]), _ms(tenfold[0]), _times(tenfold[0] / usual[0])
        return [work, *times, _mb(usual[1]), _mb(tenfold[1])]

    heads = ["work", "ms", "at ten times the length", "growth", "peak MB", "at ten times"]
    return _table(heads, [cells(**row) for row in rows])


def _gpu(rows):
    def cells(row):
        times = dict(row["ms"])
        cuda, triton = times.pop("cuda", None), times.pop("triton", None)
        ours, rival = cuda or triton, min(times.values(), default=None)
        return [
            row["row"],
            *("" if each is None else _figure(each) for each in (cuda, triton, rival)),
            *(
                _times(a / b) if a and b else ""
                for a, b in ((rival, ours), (ours, row["floor_ms"]))
            ),
            "; ".join([*row["missed"], *(f"{name} failed" for name in row["failed"])]),
        ]

    heads = ["work", "CUDA, ms", "Triton, ms", "rival, ms", "times faster", "over the floor"]
    return _table([*heads, "missed"], [cells(row) for row in rows])


def draw_chart(headlines, path):
    figure = Figure((8, 0.9 + 0.34 * len(headlines)), layout="constrained")
    axes, places = figure.subplots(), range(len(headlines))
    ratios = [each.ratio for each in headlines]
    bars = axes.barh(places, [ratio - 1 for ratio in ratios], 0.66, left=1, color="#2b6cb0")
    labels = [f"{_times(each.ratio)}  {each.fastest}" for each in headlines]
    axes.bar_label(bars, labels, padding=5, fontsize=9)
    axes.set(xscale="log", xlim=(1, 12 * max(ratios)), xlabel="Times faster than the fastest rival")
    axes.set_xticks(ticks := [1, 3, 10, 30, 100], [f"{each}x" for each in ticks])
    axes.set_yticks(places, [each.headline for each in headlines])
    axes.invert_yaxis()
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "pipeops"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def publish(found, root):
    """Rewrites what lies between each `<!-- NAME -->` and `<!-- end -->`, if it was measured."""
    results = [result for result in map(Result.from_json, found["cpu"]) if result.rivals]
    by_section = {
        name: [result for section in sections for result in results if result.section == section]
        for name, sections in _SECTIONS.items()
    }
    operators = by_section["operators"]
    parts = {
        "operators": _races([each for each in operators if each.floor], 8),
        "sweep": _races([each for each in operators if not each.floor], 5),
        "compat": _races(by_section["compat"], 6),
        "models": _races(by_section["models"], 6),
        "layers": _races(by_section["layers"], 5),
        "commands": _races(by_section["commands"], 5),
        "growth": _growth(found["growth"]),
        "gpu": _gpu(found["gpu"]),
    }
    if headlines := [each for each in operators + by_section["models"] if each.headline]:
        draw_chart(headlines, root / "docs/speed.svg")
        summary = "; ".join(f"{each.headline} {_times(each.ratio)}" for each in headlines)
        parts |= {"chart": f"![{summary}](docs/speed.svg)", "setting": found["setting"]}

    def filled(match):
        text = parts.get(match[1])
        return match[0] if text is None else f"<!-- {match[1]} -->\n\n{text}\n\n<!-- end -->"

    for page in (root / name for name in ("README.md", "docs/speed.md", "docs/gpu.md")):
        text = re.sub(r"<!-- (\w+) -->.*?<!-- end -->", filled, page.read_text("utf-8"), flags=re.S)
        page.write_text(text, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", default="results.json", type=Path)
    publish(json.loads(parser.parse_args().results.read_text()), Path(__file__).parents[1])
