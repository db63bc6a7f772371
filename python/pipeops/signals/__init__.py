"""Measurements that need no training, on NumPy arrays. docs/signals.md describes them."""

from pipeops.signals.echoes import Echo, find_echoes
from pipeops.signals.gaps import fill_gaps
from pipeops.signals.hits import Hit, attenuation, decibels, detect_hits, surveillance_distance
from pipeops.signals.sweeps import impulse_response, onset, sweep

__all__ = [
    "Echo",
    "Hit",
    "attenuation",
    "decibels",
    "detect_hits",
    "fill_gaps",
    "find_echoes",
    "impulse_response",
    "onset",
    "surveillance_distance",
    "sweep",
]
