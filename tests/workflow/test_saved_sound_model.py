"""A model that 0.2.0 saved from sound files still reads them alike, and still knows them.

It was trained on ``sound(0)`` to ``sound(5)``, with ``sample_rate=4000`` and ``scale=2.5``.
"""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import pipeops

MODEL = Path(__file__).parent / "format_2/vmd-rf"


def sound(seed):
    hiss = np.random.PCG64(seed).random_raw(1000) / 2**63 - 1
    return 0.2 * hiss + 0.1 * np.sin((0.4, 2.0)[seed % 2] * np.arange(1000))


def write(path, samples):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.int16(np.round(samples * 2**15)), 8000)
    return path


def test_it_gives_its_recorded_answers(tmp_path):
    mixed = write(tmp_path / "mixed.wav", (sound(8) + sound(9))[:800] / 2)
    results = pipeops.predict(MODEL, mixed)
    assert [each["start"] for each in results] == pytest.approx([0, 0.05, 0.1, 0.15])
    assert [each["probabilities"]["hum"] for each in results] == pytest.approx([0.6, 0.6, 0.6, 0.4])
    assert [each["flag"] for each in results] == [None] * 4
    features = pipeops.load(MODEL).features(np.float32(sound(8)[None, None, :200]))
    assert features[0, :5] == pytest.approx([-3.634, -1.787, -4.939, -0.912, -7.135], abs=0.01)


@pytest.mark.parametrize(
    "samples", [sound(4), 0.7 * sound(4), sound(4)[333:800]], ids=["copy", "quieter", "excerpt"]
)
def test_it_is_not_scored_on_its_training_data(tmp_path, samples):
    write(tmp_path / "hum/other_a.wav", samples)
    with pytest.raises(ValueError, match="trained or validated"):
        pipeops.evaluate(MODEL, tmp_path)


def test_it_is_scored_on_new_recordings(tmp_path):
    write(tmp_path / "hum/other_a.wav", sound(6))
    assert pipeops.evaluate(MODEL, tmp_path)["windows"] == 5
