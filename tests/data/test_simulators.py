import numpy as np
import pytest
from scipy.signal import welch
from scipy.stats import kurtosis

import pipeops
from pipeops.data.segments import read_segments
from pipeops.data.simulators.pipe_acoustics import record


def test_writes_ten_states_that_repeat_with_the_seed(tmp_path):
    def fingerprints(name, seed):
        manifest = pipeops.simulate(
            "cnn-gru", tmp_path / name, recordings=2, seconds=0.2, n_channels=9, seed=seed
        )
        segments = read_segments(manifest)
        assert len({each.label for each in segments}) == 10
        assert {(each.recording.n_channels, each.recording.samples) for each in segments} == {
            (9, 3200)
        }
        return {each.recording.fingerprint for each in segments}

    first = fingerprints("a", 0)
    assert len(first) == 20
    assert first == fingerprints("b", 0)
    assert not first & fingerprints("c", 1)
    with pytest.raises(FileExistsError):
        pipeops.simulate("cnn-gru", tmp_path / "a")


def _draws(state):
    return np.concatenate(
        [record(state, np.random.default_rng(seed), 16_000, 16_000, 1) for seed in range(15)]
    )


def test_a_bigger_leak_hisses_more_and_a_crack_clicks():
    def hiss(state):
        hertz, power = welch(_draws(state), 16_000)
        return np.median(
            power[:, (hertz > 700) & (hertz < 2000)].sum(1) / power[:, hertz < 150].sum(1)
        )

    assert hiss("normal") < hiss("minor-leak") < hiss("moderate-leak") < hiss("severe-leak")
    assert np.median(kurtosis(np.diff(_draws("crack")), axis=1)) > 10
    assert np.median(kurtosis(np.diff(_draws("normal")), axis=1)) < 1
