"""A training fits its memory, and records the precision that it really had."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pipeops
from support.recordings import FOREST, QUICK
from support.resources import peak_growth_mb


@pytest.mark.parametrize(
    ("launched", "asked", "ran"),
    [("bf16", None, "bf16"), ("no", "bf16", "bf16"), ("no", "fp16", "no")],
)
def test_the_precision_that_ran_is_recorded(data, monkeypatch, caplog, launched, asked, ran):
    # This is how `accelerate launch --mixed_precision` tells the processes that it starts.
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launched)
    types = set()

    def note_type(layer, inputs, output):
        if isinstance(layer, torch.nn.Linear):
            types.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note_type):
        model = pipeops.train(data, device="cpu", mixed_precision=asked, **{**QUICK, "epochs": 1})
    assert model.config.training["mixed_precision"] == ran
    assert types - {torch.float32} == ({torch.bfloat16} if ran == "bf16" else set())
    assert ("no fp16 training on cpu" in caplog.text) == (asked == "fp16")


def test_a_pipeline_has_no_mixed_precision(data):
    model = pipeops.train(data, mixed_precision="bf16", **FOREST)
    assert model.config.training["mixed_precision"] == "no"


@pytest.mark.slow
def test_long_windows_are_learnt_from_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("pipeops.estimators.memory.CPU_BUDGET", 200 << 20, raising=False)
    X, y = np.random.default_rng(0).standard_normal((40, 200_000), np.float32), np.arange(40) % 2

    def train():
        pipeops.train((X, y), "cnn-mamba", sample_rate=1e6, epochs=1, device="cpu", progress=False)

    assert peak_growth_mb(train) < 900  # the whole batch at once takes over 1,500


def test_passes_add_up_to_the_gradient_of_the_whole_batch(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(40, 2, 20)), np.arange(40) % 2
    # This network has no batch normalisation, and these settings leave it no randomness.
    settings = {"epochs": 3, "batch_size": 9, "dropout": 0, "jitter": False, "progress": False}

    def losses():
        history = pipeops.train((X, y), "tlpn", device="cpu", **settings).config.training["history"]
        return [epoch[key] for epoch in history for key in ("loss", "val_loss")]

    whole = losses()
    monkeypatch.setattr("pipeops.estimators.memory.CPU_BUDGET", 0)
    assert losses() == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("cnn-gru", {"n_steps": 2}),
        ("sg-lvit", {"n_columns": 16, "pretrained": False}),
    ],
)
def test_replaying_the_fixed_parts_changes_no_validation_loss(monkeypatch, model, options):
    X, y = np.random.default_rng(0).normal(size=(48, 1, 128)), np.arange(48) % 2
    settings = {"epochs": 3, "n_frequencies": 16, "progress": False, "device": "cpu", **options}
    monkeypatch.setattr("pipeops.datasets.framing.Framing.batch_size", 2)

    def losses(most_bytes):
        monkeypatch.setattr("pipeops.estimators.replay._MOST_BYTES", most_bytes)
        history = pipeops.train((X, y), model, **settings).config.training["history"]
        return [epoch["val_loss"] for epoch in history]

    # No batch is replayed, then only the first ones, and then all.
    assert losses(0) == losses(7000 if model == "sg-lvit" else 1600) == losses(1 << 30)


def test_windows_that_cannot_fit_are_refused_with_the_remedy(data, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10_000))
    with pytest.raises(MemoryError, match=r"windows of 0\.128 s needs.*--window of at most"):
        pipeops.train(data, device="cpu", **QUICK)
