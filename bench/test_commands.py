"""Commands from start to exit, beside the scripts of rivals/commands.py, on simulated recordings.

Both sides mostly load libraries, so these rows have no target.
"""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import soundfile

import pipeops
from harness.race import Rival
from harness.result import Targets
from rivals import commands


def _run(arguments, printed):
    with printed.open("w") as file:
        subprocess.run([sys.executable, *map(str, arguments)], stdout=file, check=True)


def _set_up(arguments, printed):
    return partial(_run, arguments, printed)


@pytest.fixture
def race_script(race, tmp_path):
    """A function that races a command with a script. It returns the lines that each printed."""

    def run(work, command, libraries, script):
        ours, theirs = tmp_path / "command.txt", tmp_path / "script.txt"
        rival = Rival(partial(_set_up, [commands.__file__, *script], theirs), tolerance=None)
        set_up = partial(_set_up, ["-m", "pipeops", *command], ours)
        race(f"pipeops {work}", set_up, {libraries: rival}, targets=Targets())
        return ours.read_text().splitlines(), json.loads(theirs.read_text())

    return run


def _leak(folder, seconds):
    """Writes a leak's sound at 16 kHz, and returns its path."""
    pipeops.simulate("cnn-gru", folder / "pipe", recordings=1, seconds=min(seconds, 5))
    samples, rate = soundfile.read(folder / "pipe/severe-leak/simulated-000.wav")
    soundfile.write(folder / "pipe.wav", np.resize(samples, seconds * rate), rate, "PCM_24")
    return folder / "pipe.wav"


def test_hits(race_script, tmp_path):
    random, time = np.random.default_rng(0), np.arange(300)
    x = 1e-3 * random.standard_normal((1000, 20_000), np.float32)
    x[:, 900:1200] += random.uniform(0.2, 0.9, (1000, 1)) * np.exp(-time / 40) * np.cos(0.9 * time)
    path = tmp_path / "a.wav"
    soundfile.write(path, x.ravel(), 10**6, "PCM_24")
    lines, wanted = race_script(
        "hits, 20 s at 1 MHz", ["hits", path, "--json"], "soundfile, NumPy", ["hits", path]
    )
    found = [json.loads(line) for line in lines]
    for key in ("start", "peak", "energy"):
        assert [hit[key] for hit in found] == pytest.approx([hit[key] for hit in wanted], rel=0.02)


def test_echoes(race_script, tmp_path):
    sweep = pipeops.signals.sweep() / 2
    heard = sum(size * np.pad(sweep, (at, 9000 - at)) for at, size in ((200, 1), (3000, 0.3)))
    heard += np.random.default_rng(0).normal(0, 1e-3, len(heard))
    paths = tmp_path / "heard.wav", tmp_path / "sweep.wav"
    for path, samples in zip(paths, (heard, sweep), strict=True):
        soundfile.write(path, samples, 44_100, "PCM_24")
    command = ["echoes", paths[0], "--sweep", paths[1], "--json"]
    lines, wanted = race_script(
        "echoes, a sweep of 1 s", command, "soundfile, SciPy", ["echoes", *paths]
    )
    assert [json.loads(line)["distance"] for line in lines] == pytest.approx(wanted, abs=0.01)


def test_info(race_script, tmp_path):
    table = np.column_stack([np.arange(200_000) / 1000, np.random.default_rng(0).random(200_000)])
    path = tmp_path / "a.csv"
    np.savetxt(path, table, "%.6f", ",", header="time,x", comments="")
    lines, wanted = race_script(
        "info, a CSV file of 200,000 rows", ["info", path, "--json"], "NumPy", ["info", path]
    )
    assert wanted.items() <= json.loads("".join(lines)).items()


def test_scalogram(race_script, tmp_path):
    path, out = _leak(tmp_path, 60), tmp_path / "a.png"
    command, script = ["scalogram", path, "--out", out], ["scalogram", path, out]
    _, wanted = race_script("scalogram, 60 s at 16 kHz", command, "fCWT, Matplotlib", script)
    mesh = pipeops.plot_scalogram(path).axes[0].collections[0]
    loudest = mesh.get_coordinates()[mesh.get_array().mean(1).argmax(), 0, 1]
    assert loudest == pytest.approx(wanted, rel=0.1)


def test_train_a_forest(race_script, tmp_path):
    data, model = tmp_path / "data", tmp_path / "model"
    pipeops.simulate("cnn-gru", data, recordings=10)
    command = ["train", data, "--model", "features-rf", "--out", model, "--overwrite"]
    script = ["train_forest", data, tmp_path / "forest.pickle"]
    _, their_accuracy = race_script(
        "train, features-rf on 50 recordings", command, "scikit-learn, pickle", script
    )
    assert pipeops.evaluate(model, data)["accuracy"] > their_accuracy - 0.25


def test_predict_with_a_forest(race_script, tmp_path):
    data, model, forest = tmp_path / "data", tmp_path / "model", tmp_path / "forest.pickle"
    pipeops.simulate("cnn-gru", data, recordings=10)
    pipeops.train(data, "features-rf", model, progress=False)
    commands.train_forest(data, forest)
    path = _leak(tmp_path, 60)
    command, script = ["predict", model, path, "--json"], ["predict_forest", forest, path]
    _, wanted = race_script(
        "predict, features-rf on a minute", command, "scikit-learn, pickle", script
    )
    windows = pipeops.predict(model, path)
    probabilities = [list(window["probabilities"].values()) for window in windows]
    assert np.mean(probabilities, 0).argmax() == np.mean(wanted, 0).argmax()
