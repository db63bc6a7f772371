"""Simulated recordings, for trying a model with no data of one's own."""

import csv
from pathlib import Path

import numpy as np
import soundfile

from pipeops.data.folders import new_folder
from pipeops.data.recordings import PathLike
from pipeops.data.simulators import pipe_acoustics
from pipeops.ops import _checks

_SIMULATORS = {"cnn-gru": pipe_acoustics}


def simulate(
    name: str,
    out: PathLike,
    *,
    recordings: int = 100,
    seconds: float = 1.0,
    sample_rate: int = 16_000,
    n_channels: int = 1,
    seed: int = 0,
) -> Path:
    """Writes simulated WAV files for a model into a new folder, and returns their manifest.

    ``recordings`` is the number for each class.
    """
    _checks.choice("name", name, _SIMULATORS)
    simulator = _SIMULATORS[name]
    _checks.integer("recordings", recordings, most=10_000)
    _checks.between("seconds", seconds, 0.1, 600)
    _checks.integer("sample_rate", sample_rate, least=8000, most=192_000)
    _checks.integer("n_channels", n_channels, most=64)
    _checks.integer("seed", seed, least=0)
    with new_folder(out) as folder, (folder / "manifest.csv").open("w", newline="") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "label"])
        for state, label in enumerate(simulator.STATES):
            (folder / label).mkdir()
            for number in range(recordings):
                random = np.random.default_rng([seed, state, number])
                samples = simulator.record(
                    label, random, round(seconds * sample_rate), sample_rate, n_channels
                )
                path = f"{label}/simulated-{number:03d}.wav"
                soundfile.write(folder / path, samples.T, sample_rate, "PCM_24")
                manifest.writerow([path, label])
    return Path(out) / "manifest.csv"
