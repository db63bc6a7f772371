"""Other decompositions, timed by the sweep: they cannot all be told how many to run."""

import importlib
import multiprocessing
from functools import partial

PACKAGES = {"fast-vmdpy": "fast_vmdpy", "vmdrs-py": "vmdrs_py", "vmdpy": "vmdpy"}
# With a tolerance of 0 each of them runs to this limit, which only fast-vmdpy lets one change.
SWEEPS = 499


def _decompose(package, n_modes, signal):
    modes, _, history = importlib.import_module(package).VMD(signal, 2000, 0.0, n_modes, 0, 1, 0.0)
    assert len(history) >= SWEEPS - 1
    return modes


def set_up(package, signals, n_modes):
    """A call that decomposes one signal, or one on each core at once."""
    decompose = partial(_decompose, package, n_modes)
    decompose(signals[0])  # so that the workers inherit what it compiled
    if len(signals) == 1:
        return partial(decompose, signals[0])
    pool = multiprocessing.get_context("fork").Pool(len(signals))
    return partial(pool.map, decompose, signals, 1)
