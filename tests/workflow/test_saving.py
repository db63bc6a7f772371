import hashlib
import json
import shutil
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
import safetensors.torch
import skops.io

import pipeops
from support.recordings import QUICK, tone, with_config


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "deep/copy")
    assert sorted(each.name for each in (tmp_path / "deep").rglob("*")) == [
        "config.json",
        "copy",
        "model.safetensors",
    ]
    reloaded = pipeops.load(tmp_path / "deep/copy")
    assert reloaded.config == model.config
    assert pipeops.predict(reloaded, tone("hum", 7)) == pipeops.predict(model, tone("hum", 7))


def test_nothing_is_overwritten_unasked(model, saved, data, tmp_path):
    with pytest.raises(FileExistsError, match="already holds a model"):
        pipeops.train(data, out=saved, **QUICK)
    model.save(tmp_path)
    model = with_config(model, labels=["fuite", "bruit é"])
    model.save(tmp_path, overwrite=True)
    assert pipeops.load(tmp_path).labels == ["fuite", "bruit é"]
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="other files"):
        model.save(tmp_path, overwrite=True)


def test_a_failed_save_leaves_the_old_model(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    model = with_config(model, labels=["x", "y"])

    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(safetensors.torch, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        model.save(tmp_path / "model", overwrite=True)
    assert [each.name for each in tmp_path.iterdir()] == ["model"]
    assert pipeops.load(tmp_path / "model").labels == ["hum", "whine"]


def test_saving_into_the_working_directory(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save(".")
    assert pipeops.load(".").labels == model.labels


def _edit(**changes):
    def edit(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


def _drop_a_weight(folder):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    del weights["head.0.bias"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    _edit(sha256=None)(folder)


def _flip_a_bit(folder):
    content = bytearray((folder / "model.safetensors").read_bytes())
    content[-999] ^= 1
    (folder / "model.safetensors").write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_edit(format_version=99), "version 99.*upgrade"),
        (_edit(labels=["a", "b", "c"]), "damaged"),
        (_edit(hop=0), "damaged"),
        (_edit(level_range=[]), "damaged"),
        (_edit(options={"unheard_of": 1}), "damaged"),
        (_edit(labels=["a", "a"]), "damaged"),
        (_edit(trained_on=[{}]), "damaged"),
        (_flip_a_bit, "damaged.*has changed since it was saved"),
        (lambda folder: (folder / "model.safetensors").unlink(), "damaged.*is missing"),
        (_drop_a_weight, r"damaged.*head\.0\.bias"),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"\x80\x04K\x01."), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(saved, tmp_path, damage, message):
    damage(shutil.copytree(saved, tmp_path / "copy"))
    with pytest.raises(ValueError, match=message):
        pipeops.load(tmp_path / "copy")


def test_another_programs_config_is_never_replaced(model, tmp_path):
    (tmp_path / "config.json").write_text('{"theirs": true}')
    with pytest.raises(FileExistsError, match="other files"):
        model.save(tmp_path, overwrite=True)


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_save_that_dies_at_any_step_leaves_one_whole_model(model, tmp_path, monkeypatch, renames):
    model.save(tmp_path)
    model = with_config(model, labels=["x", "y"])
    model.network.head[0].bias.data.fill_(7)
    left, replace = iter(range(renames)), Path.replace

    def dying(path, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        model.save(tmp_path, overwrite=True)
    found = pipeops.load(tmp_path)
    assert (found.labels == ["x", "y"]) == (found.network.head[0].bias[0] == 7) == (renames == 2)
    found.save(tmp_path, overwrite=True)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["config.json", "model.safetensors"]


def test_a_pipeline_replaces_a_network_and_may_hold_only_trusted_types(model, forest, tmp_path):
    model.save(tmp_path)
    forest.save(tmp_path, overwrite=True)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["config.json", "model.skops"]
    assert pipeops.predict(tmp_path, tone("hum", 7)) == pipeops.predict(forest, tone("hum", 7))
    content = skops.io.dumps({"step": print})
    (tmp_path / "model.skops").write_bytes(content)
    _edit(sha256=hashlib.sha256(content).hexdigest())(tmp_path)
    with pytest.raises(ValueError, match=r"damaged.*Untrusted.*print"):
        pipeops.load(tmp_path)
    _edit(training={"scikit-learn": "1.100.0"})(tmp_path)
    with pytest.raises(ImportError, match=r"saved with scikit-learn 1\.100\.0.*upgrade"):
        pipeops.load(tmp_path)


def test_a_model_and_its_config_cannot_be_changed(model):
    with pytest.raises(FrozenInstanceError):
        model.config.hop = 1
    with pytest.raises(FrozenInstanceError):
        model.config = None
    model.labels.append("mine")
    assert model.labels == ["hum", "whine"]
