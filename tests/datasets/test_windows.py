import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeops.datasets.augmentation import add_noise, colour, stretch, with_noisy_copies
from pipeops.datasets.framing import Framing
from pipeops.datasets.segments import Segment
from pipeops.datasets.windows import Windows
from pipeops.io import open_recording
from pipeops.io.recording import in_memory
from support.recordings import write


def test_windows_stay_inside_their_segment_even_when_jittered():
    segment = Segment(in_memory("ramp", np.arange(100), 10), "a", 2, 5.1)
    windows = Windows([segment], Framing(10, 1, 10, 5))
    assert windows.read(range(len(windows)))[:, 0, 0].tolist() == [20, 25, 30, 35, 40]
    moved = windows.read(list(range(5)) * 50, np.random.default_rng(0))
    assert (moved.min(), moved.max()) == (20, 50)


@pytest.mark.parametrize("most_kept", [0, 150, 10**6])
def test_decoded_copies_give_the_same_windows_however_many_fit(monkeypatch, most_kept):
    monkeypatch.setattr("pipeops.datasets.windows._MOST_KEPT_VALUES", most_kept)
    monkeypatch.setattr("pipeops.datasets.framing.BLOCK_VALUES", 60)
    samples = np.random.default_rng(0).normal(size=(2, 200))
    samples[1, 77] = np.nan
    segment = Segment(in_memory("r", samples, 1), "a", 3, 190)
    plain, kept = (Windows([segment], Framing(1, 2, 10, 6)) for _ in range(2))
    kept.keep_decoded()
    indices = list(range(len(plain))) * 20
    found, wanted = (windows.read(indices, np.random.default_rng(1)) for windows in (kept, plain))
    np.testing.assert_array_equal(found, wanted)
    assert np.isfinite(found).all()  # A window that would move onto the NaN stays where it is.


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no full device to write to")
def test_windows_are_still_read_when_the_temporary_disk_is_full(monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", partial(Path("/dev/full").open, "r+b"))
    windows = Windows(
        [Segment(in_memory("r", np.arange(30), 1), "a", 0, 30)], Framing(1, 1, 10, 10)
    )
    windows.keep_decoded()
    assert windows.read([0, 1, 2]).ravel().tolist() == list(range(30))


def test_dead_and_broken_windows_are_left_out_and_counted():
    samples = np.random.default_rng(0).normal(size=(2, 50))
    samples[1, 10:20], samples[0, 35], samples[1, 45] = 3.0, np.nan, np.inf
    samples[0, 5] = 9.9e37
    windows = Windows([Segment(in_memory("r", samples, 1), "a", 0, 50)], Framing(1, 2, 10, 10))
    assert (len(windows), windows.skipped) == (1, {"flat": 1, "not-finite": 3})


@pytest.mark.parametrize("rate", [7350, 8000.5, 44_100, 48_000])
def test_a_dead_sensor_stays_flat_when_resampled(rate):
    samples = np.r_[np.random.default_rng(0).normal(size=9000), np.full(30_000, 0.3)]
    recording = in_memory("r", samples, rate).conformed(8000, 1)
    assert np.ptp(recording.read(recording.samples - 2000, recording.samples)) == 0


@given(
    rate=st.sampled_from([7350, 11_025, 16_000, 44_100]),
    start=st.integers(300, 3000),
    length=st.integers(1, 500),
)
def test_any_stretch_of_a_resampled_tone_is_that_tone(rate, start, length):
    def wave(time):
        return 0.5 + np.sin(2 * np.pi * 3400 * time)

    recording = in_memory("r", wave(np.arange(rate // 2) / rate), rate).conformed(8000, 1)
    np.testing.assert_allclose(
        recording.read(start, start + length)[0],
        wave(np.arange(start, start + length) / 8000),
        atol=1e-3,
    )


def test_a_copy_in_another_format_has_the_same_fingerprint(tmp_path):
    samples = np.random.default_rng(0).integers(-999, 999, (2, 500), dtype=np.int16)
    wav, flac = (open_recording(write(tmp_path / name, samples)) for name in ("a.wav", "b.flac"))
    assert wav.fingerprint == flac.fingerprint == in_memory("x", samples / 32768, 1).fingerprint
    assert wav.fingerprint != in_memory("x", samples[::-1] / 32768, 1).fingerprint


def test_noise_is_set_by_each_channels_power_about_its_mean():
    windows = torch.randn(2, 2, 50_000) * torch.tensor([1.0, 100]).view(1, 2, 1) + 500
    noise = add_noise(windows, torch.tensor([10.0, -5]), torch.Generator().manual_seed(0)) - windows
    ratios = 10 * (windows.var(2) / noise.var(2)).log10()
    assert ratios.flatten().tolist() == pytest.approx([10, 10, -5, -5], abs=0.1)


def test_colour_changes_a_tones_level_by_the_deviation_asked_for():
    tones = (0.7 * torch.arange(512.0)).sin().expand(2000, 1, -1)
    decibels = (
        20 * (colour(tones, 3, torch.Generator().manual_seed(0)).std(2) / tones.std(2)).log10()
    )
    assert (decibels.mean().item(), decibels.std().item()) == pytest.approx((0, 3), abs=0.25)


def test_a_file_that_was_cut_short_is_named(tmp_path, caplog):
    path = write(tmp_path / "cut.wav", np.zeros((1, 2000)))
    path.write_bytes(path.read_bytes()[:-2000])
    assert open_recording(path).samples == 1000
    assert "cut.wav is shorter than its header says" in caplog.text


def test_stretch_moves_a_tone_by_up_to_the_share_asked_for():
    tones = (2 * torch.pi * 0.2 * torch.arange(5000.0)).sin().expand(100, 1, -1)
    peaks = torch.fft.rfft(stretch(tones, 0.03, torch.Generator().manual_seed(0))).abs().argmax(2)
    assert (peaks.min().item(), peaks.max().item()) == pytest.approx((971, 1031), abs=4)


def test_numpys_generator_gives_the_same_noise_and_colour_as_torchs():
    tones = (0.7 * torch.arange(512.0)).sin().expand(2000, 1, -1)
    decibels = 20 * (colour(tones, 3, np.random.default_rng(0)).std(2) / tones.std(2)).log10()
    assert (decibels.mean(), decibels.std()) == pytest.approx((0, 3), abs=0.25)
    batch = with_noisy_copies(tones, 0.25, (10, 10), np.random.default_rng(0))
    assert (batch.dtype, len(batch)) == (torch.float32, 2500)
    assert (batch[2000:] - tones[:500]).var() == pytest.approx(0.05, rel=0.02)


def test_an_awkward_ratio_of_rates_keeps_the_filter_small():
    tone = in_memory("a", np.sin(2 * np.pi * 50e-6 * np.arange(300_000)), 1e6)
    tracemalloc.start()
    found = tone.conformed(1023.541, 1).read(100, 200)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e8
    assert found == pytest.approx(
        np.sin(2 * np.pi * 50 * np.arange(100, 200) / 1023.541), abs=0.002
    )
