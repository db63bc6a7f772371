import shutil

import numpy as np
import pytest

import pipeops
from support.recordings import RATE, class_folders, tone, write


def test_new_data_is_scored_whole_and_mistakes_are_counted(model, tmp_path):
    class_folders(tmp_path, 2, first_seed=50)
    write(tmp_path / "hum/mislabelled.wav", tone("whine", 99))
    scores = pipeops.evaluate(model, tmp_path)
    assert (scores["split"], scores["confusion"]) == ("all", [[28, 14], [0, 28]])
    assert (scores["accuracy"], scores["macro_f1"]) == pytest.approx((0.8, 0.8))
    assert scores["classes"]["hum"] == pytest.approx(
        {"precision": 1, "recall": 2 / 3, "f1": 0.8, "windows": 42}
    )


def test_a_renamed_training_file_is_not_passed_off_as_a_test(model, data, tmp_path):
    entry = next(each for each in model.config.trained_on if each["split"] == "train")
    (tmp_path / entry["label"]).mkdir()
    shutil.copy(
        data / entry["label"] / entry["name"], tmp_path / entry["label"] / f"new-{entry['name']}"
    )
    with pytest.raises(ValueError, match="trained or validated on this data"):
        pipeops.evaluate(model, tmp_path)


def test_unknown_labels_are_named(model, tmp_path):
    write(tmp_path / "rattle/a.wav", tone("hum", 70))
    with pytest.raises(ValueError, match=r"never seen.*'rattle'"):
        pipeops.evaluate(model, tmp_path)


def test_added_noise_is_seeded(model, data):
    drowned = pipeops.evaluate(model, data, snr=-40)
    assert drowned["accuracy"] < 0.8
    assert drowned == pipeops.evaluate(model, data, snr=-40)


def test_predictions_follow_the_recording_in_any_block_size(model, saved, tmp_path, monkeypatch):
    samples = np.concatenate([tone("hum", 20, 0.64), tone("whine", 21, 0.64)], 1)
    results = pipeops.predict(saved, write(tmp_path / "a.wav", samples, subtype="FLOAT"))
    assert [(each["start"], each["end"]) for each in results[:2]] == [(0, 0.128), (0.064, 0.192)]
    assert [each["label"] for each in results[:9] + results[10:]] == ["hum"] * 9 + ["whine"] * 9
    monkeypatch.setattr("pipeops.data.windows.BLOCK_VALUES", 1000)
    for from_file, from_array in zip(results, pipeops.predict(model, samples[0]), strict=True):
        assert from_array["probabilities"] == pytest.approx(from_file["probabilities"], abs=1e-5)
        assert (sum(from_file["probabilities"].values()), from_file["flag"]) == (
            pytest.approx(1),
            None,
        )


def test_another_rate_is_resampled_or_refused(model):
    results = pipeops.predict(model, tone("whine", 30, rate=11_025), sample_rate=11_025)
    assert {each["label"] for each in results} == {"whine"}
    assert results[-1]["end"] == pytest.approx(0.96)
    with pytest.raises(ValueError, match=f"1000 Hz.*{RATE} Hz"):
        pipeops.predict(model, tone("hum", 30), sample_rate=1000)


def test_a_dead_sensor_gets_no_class_and_a_changed_gain_a_flag(model):
    live = tone("hum", 40, 0.128)[0]
    rows = np.stack(
        [live, 0 * live + 0.4, np.where(np.arange(256) == 9, np.nan, live), 1000 * live]
    )
    results = pipeops.predict(model, rows)
    assert [each["flag"] for each in results] == [None, "flat", "not-finite", "level"]
    assert [each["label"] is None for each in results] == [False, True, True, False]


def test_a_short_recording_is_named(model, tmp_path):
    with pytest.raises(ValueError, match=r"brief\.wav lasts 0\.05 s.*0\.128 s"):
        pipeops.predict(model, write(tmp_path / "brief.wav", tone("hum", 0, 0.05)))


def test_a_score_says_when_groups_or_levels_flatter_or_spoil_it(model):
    model.config.trained_on[0] |= {"group": "north", "split": "train"}
    X = np.stack([gain * tone("hum", 60, 0.128)[0] for gain in (1, 1000)])
    scores = pipeops.evaluate(model, (X, ["hum", "hum"]), groups=["north", "south"])
    assert (scores["trained_groups"], scores["unusual_level_windows"]) == (["north"], 1)
