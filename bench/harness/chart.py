"""Draws the README's chart."""

import matplotlib
from matplotlib.figure import Figure

from harness.tables import times

_TICKS = (0.3, 1, 3, 10, 30, 100)


def draw(results, path):
    """Draws a bar for each result, of its ratio against the strongest rival."""
    figure = Figure((8, 0.9 + 0.3 * len(results)), layout="constrained")
    axes, places = figure.subplots(), range(len(results))
    ratios = [result.ratio() for result in results]
    colours = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios]
    axes.barh(places, [ratio - 1 for ratio in ratios], 0.66, left=1, color=colours)
    for place, ratio, result in zip(places, ratios, results, strict=True):
        label = f" {times(ratio)}  {result.strongest}"
        axes.text(max(ratio, 1), place, label, verticalalignment="center", fontsize=9)
    axes.set(xscale="log", xlabel="Times faster than the strongest rival")
    axes.set_xticks(_TICKS, [f"{tick}x" for tick in _TICKS])
    axes.set_xlim(min(1, *ratios), 4 * max(ratios))
    axes.set_yticks(places, [result.headline for result in results])
    axes.invert_yaxis()
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    # Text stays text, and nothing in the file depends on when or where it was drawn.
    with matplotlib.rc_context({"svg.hashsalt": "pipeops", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
