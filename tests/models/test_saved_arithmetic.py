"""Saved weights and pipelines keep their meaning. tests/workflow holds cnn-gru and config.json.

A failure here means that models which users have saved would change: migrate them, rather than
record new answers. The weights come from a fixed stream, since the files would be large.
"""

import hashlib
import json
import math
import zlib
from pathlib import Path

import numpy as np
import pytest
import skops.io
import torch

from pipeops import models

FIXTURES = Path(__file__).parent / "saved"
CASES = json.loads((FIXTURES / "answers.json").read_text())


def stream(name, *shape):
    raw = np.random.PCG64(zlib.crc32(name.encode())).random_raw(math.prod(shape))
    return (raw / 2**63 - 1).reshape(shape)


def windows():
    return np.float32(stream("x", 3, 2, 256).cumsum(2) * np.reshape([0.1, 0.3, 1], (3, 1, 1)))


def network_answers(name, options):
    sizes = {"n_channels": 2, "n_classes": 2, "sample_rate": 1000, "n_times": 256}
    network = models.create(name, **sizes, **options).eval()
    weights = network.state_dict()
    for key, weight in weights.items():
        if key.endswith(("deviation", "running_var", "gates")) or (
            weight.ndim == 1 and key.endswith("weight")
        ):
            values = 1 + 0.1 * stream(key, *weight.shape)
        else:
            fan_in = math.prod(weight.shape[1:]) if weight.ndim > 1 else 300
            values = stream(key, *weight.shape) * math.sqrt(3 / fan_in)
        if key.startswith(("limits", "levels")):  # decibels
            values = 15 * values
        if not key.endswith("table"):  # random colours would magnify rounding errors
            weight.copy_(torch.tensor(values))
    shapes = json.dumps({key: each.shape for key, each in weights.items()}, sort_keys=True)
    with torch.no_grad():
        logits = network(torch.from_numpy(windows()), torch.tensor([0, 10**9, 2 * 10**9]))
    return hashlib.sha256(shapes.encode()).hexdigest()[:16], logits.flatten().tolist()


@pytest.mark.parametrize("case", CASES["networks"], ids=lambda case: case["model"])
def test_a_networks_weights_give_their_recorded_answers(case):
    shapes, logits = network_answers(case["model"], case["options"])
    assert shapes == case["shapes"]
    assert logits == pytest.approx(case["logits"], abs=2e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", CASES["pipelines"])
def test_a_saved_pipeline_gives_its_recorded_answers(name):
    pipeline = skops.io.load(FIXTURES / f"{name}.skops", trusted=models.trusted_types())
    case = CASES["pipelines"][name]
    assert pipeline[:-1].transform(windows())[0] == pytest.approx(case["features"], abs=0.01)
    assert pipeline.predict_proba(windows())[:, 0] == pytest.approx(case["probabilities"], abs=1e-3)
