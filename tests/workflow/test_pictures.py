import numpy as np
import pytest

import pipeops
from support.recordings import RATE, tone, write

HUM_THEN_WHINE = np.concatenate([tone("hum", 0, 3), tone("whine", 0, 3)], 1)


def drawn(figure):
    """The first panel's cell centres in seconds and hertz, and its decibels."""
    mesh = figure.axes[0].collections[0]
    corners = mesh.get_coordinates()
    centres = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    return centres[0, :, 0], centres[:, 0, 1], np.asarray(mesh.get_array())


def test_a_scalogram_puts_tones_at_their_time_frequency_and_level(tmp_path):
    path = write(tmp_path / "$x_{$.wav", HUM_THEN_WHINE)
    figure = pipeops.plot_scalogram(path, tmp_path / "a.png", start=1)
    seconds, hertz, decibels = drawn(figure)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == (
        "Time (s)",
        "Frequency (Hz)",
    )
    for time, frequency in ((2.8, 100), (3.2, 600)):
        column = decibels[:, np.abs(seconds - time).argmin()]
        assert hertz[column.argmax()] == pytest.approx(frequency, rel=0.04)
        assert column.max() == pytest.approx(20 * np.log10(0.2), abs=1)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_long_recording_drawn_in_stretches_has_no_seams(monkeypatch):
    whole = drawn(pipeops.plot_scalogram(HUM_THEN_WHINE, sample_rate=RATE, low=40))[2]
    monkeypatch.setattr("pipeops.workflow.pictures.power._STRETCH", 1000)
    assert (
        np.abs(
            drawn(pipeops.plot_scalogram(HUM_THEN_WHINE, sample_rate=RATE, low=40))[2] - whole
        ).max()
        < 0.5
    )


def test_modes_are_labelled_with_their_frequencies():
    figure = pipeops.plot_vmd(tone("hum", 0) + tone("whine", 0), n_modes=2, sample_rate=RATE)
    labels = [panel.get_ylabel() for panel in figure.axes[2::2]]
    assert [float(label.split()[2]) for label in labels] == pytest.approx([100, 600], abs=1)
    assert [panel.get_xlabel() for panel in figure.axes[-2:]] == ["Time (s)", "Frequency (Hz)"]


@pytest.mark.parametrize("plot", ["plot_scalogram", "plot_vmd"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"out": "recording.wav"}, "ending"),
        ({"start": 9}, "start is 9"),
        ({"channel": 2}, "at most 1"),
        ({"source": [np.nan] * 99}, "NaN"),
    ],
)
def test_refusals(plot, changes, message):
    with pytest.raises(ValueError, match=message):
        getattr(pipeops, plot)(**{"source": HUM_THEN_WHINE, "sample_rate": RATE, **changes})
