"""Draws the README's picture from simulated sound: ``python docs/events.py``."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile
from matplotlib import rc_context

import pipeops

STATES = ("normal", "third-party-construction", "crack", "minor-leak", "severe-leak")


def draw(picture: Path, recordings: int = 100) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest = pipeops.simulate("cnn-gru", folder / "old", recordings=recordings)
        model = pipeops.train(manifest, "features-rf")
        # Another seed gives pipes that the model has not heard.
        pipeops.simulate("cnn-gru", folder / "new", recordings=1, seconds=3, seed=1)
        parts = [soundfile.read(folder / "new" / each / "simulated-000.wav") for each in STATES]
        samples, rates = zip(*parts, strict=True)
        soundfile.write(folder / "simulated.wav", np.concatenate(samples), rates[0])
        with rc_context({"savefig.dpi": 100}):
            pipeops.predict(model, folder / "simulated.wav", plot=picture)


if __name__ == "__main__":
    draw(Path(__file__).with_suffix(".jpg"))
