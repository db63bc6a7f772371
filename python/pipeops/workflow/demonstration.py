"""The whole path on simulated recordings."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pipeops.data.folders import check_free
from pipeops.data.recordings import PathLike
from pipeops.data.simulators import simulate
from pipeops.workflow.evaluation import evaluate
from pipeops.workflow.training import train

_log = logging.getLogger("pipeops")

# The simulated faults are broad in frequency and brief in time, and the sensors do not differ.
_SETTINGS = {
    "epochs": 16,
    "omega0": 6.0,
    "n_frequencies": 48,
    "n_columns": 8,
    "colour": 0,
    "stretch": 0,
    "noisy_share": 0.25,
}


def demo(
    model: str = "cnn-gru", out: PathLike | None = None, *, seed: int = 0, **settings: Any
) -> dict[str, Any]:
    """Simulates recordings, trains on them and returns the test split's scores.

    ``out`` is a new folder in which to keep ``data`` and ``model``; without it nothing is kept.
    ``settings`` go to :func:`train`.
    """
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        check_free(folder)
        manifest = simulate(model, folder / "data", seed=seed)
        _log.info("The recordings are simulated, so the score says nothing about real pipes")
        trained = train(manifest, model, folder / "model", seed=seed, **{**_SETTINGS, **settings})
        return {**evaluate(trained, manifest), "simulated": True}
