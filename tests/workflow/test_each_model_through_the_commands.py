import inspect
import json

import pytest

import pipeops
from pipeops.data.readers import Reading

# The sizes of the simulation, and of the training.
SMALL = {
    "cnn-gru": ("--seconds 0.1", "--window 0.1 --set n_frequencies=8"),
    "sg-lvit": ("--seconds 0.002", "--window 0.002 --set pretrained=false --set n_frequencies=32"),
    "tlpn": ("--seconds 10800", "--recipe paper --set methane=methane --set alarm=alarm"),
    "tlcn": ("--seconds 10800", "--set temperature=temperature"),
    "cnn-mamba": ("--seconds 0.2", "--window 0.2"),
    "vmd-rf": (
        "--sample-rate 16000",
        "--recipe paper --window 0.08 --set n_trees=5 --set max_iter=9",
    ),
    "features-rf": ("--seconds 0.1", "--window 0.1 --set n_trees=5"),
}


@pytest.mark.parametrize("name", pipeops.models.names())
def test_simulate_train_evaluate_and_predict(run, tmp_path, name):
    data, out, (sizes, settings) = tmp_path / "data", tmp_path / "model", SMALL[name]
    run("simulate", name, "--out", data, "--recordings", 4, *sizes.split())
    run("train", data, "--model", name, "--out", out, "--epochs", 1, *settings.split())
    scores = json.loads(run("evaluate", out, data, "--json").out)
    assert scores["simulated"] and not scores["within_recording"]
    assert scores["recordings"] == len(scores["labels"])
    # What predict says of the test files is what evaluate counted.
    labels, counted = scores["labels"], [[0] * len(row) for row in scores["confusion"]]
    for entry in pipeops.load(out).config.trained_on:
        if entry["split"] == "test":
            printed = run("predict", out, data / entry["label"] / entry["name"], "--json").out
            for label in filter(None, (json.loads(line)["label"] for line in printed.splitlines())):
                counted[labels.index(entry["label"])][labels.index(label)] += 1
    assert counted == scores["confusion"]
    assert json.loads(run("info", out, "--json").out)["model"] == name


@pytest.mark.parametrize("name", pipeops.models.names())
def test_no_model_option_is_hidden_by_another_argument(name):
    taken = [*Reading.OPTIONS, *inspect.signature(pipeops.train).parameters]
    assert not pipeops.models.options(name).keys() & {
        *taken,
        *pipeops.models.recipe(name).settings(),
    }
