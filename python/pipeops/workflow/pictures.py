"""Pictures of a recording: its scalogram, and its modes with their spectra."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from pipeops import ops
from pipeops.data.recordings import InMemory, PathLike, Recording, SoundFile
from pipeops.ops import _checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS, _ROWS, _RANGE_DB = 1200, 192, 80
_MOST_CHANNELS, _MOST_MODES = 16, 32
_MOST_MODE_VALUES = 1 << 26
_STRETCH = 1 << 22


class _Excerpt:
    """The part of a recording that a picture shows."""

    def __init__(
        self,
        source: PathLike | ArrayLike,
        sample_rate: float | None,
        start: float,
        end: float | None,
        channel: int | None,
    ):
        self.recording: Recording
        if isinstance(source, (str, os.PathLike)):
            self.recording = SoundFile(source, sample_rate)
        else:
            self.recording = InMemory("array", source, 1.0 if sample_rate is None else sample_rate)
        self.rate, seconds = self.recording.sample_rate, self.recording.seconds
        self.first = round(_checks.between("start", start, 0, seconds) * self.rate)
        last = seconds if end is None else min(_checks.positive("end", end), seconds)
        self.length = round(last * self.rate) - self.first
        if self.length < 32:
            raise ValueError(
                f"{self.recording.name} has {max(self.length, 0)} samples from {start:g} to "
                f"{last:g} s, "
                "but a picture needs 32; pass a longer stretch"
            )
        count = self.recording.n_channels
        self.channels = (
            range(count)
            if channel is None
            else range(_checks.integer("channel", channel, most=count) - 1, channel)
        )
        self.seconds = (self.first / self.rate, (self.first + self.length) / self.rate)

    def read(self, start: int, stop: int) -> torch.Tensor:
        samples = self.recording.read(self.first + start, self.first + stop)[list(self.channels)]
        if not np.isfinite(samples).all():
            at = (self.first + start + np.isfinite(samples).all(0).argmin()) / self.rate
            raise ValueError(
                f"{self.recording.name} holds NaN or infinity at {at:g} s; "
                "draw a stretch without it"
            )
        return torch.from_numpy(samples)

    def figure(self, what: str, height: float) -> "Figure":
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, height), dpi=120, layout="constrained")
        figure.suptitle(f"{what} of {Path(self.recording.name).name}", parse_math=False)
        return figure


def _check_target(out: PathLike | None) -> None:
    if out is not None:
        _checks.choice(
            "the picture's ending",
            Path(out).suffix.lower(),
            (".png", ".jpg", ".jpeg", ".svg", ".pdf"),
        )
        if not Path(out).parent.is_dir():
            raise FileNotFoundError(f"{Path(out).parent} is not a folder; make it first")


def _power(excerpt: _Excerpt, frequencies: Any, omega0: float) -> torch.Tensor:
    """The scalogram in whole columns, a stretch at a time, each read with enough to either side."""
    column = -(-excerpt.length // _COLUMNS)
    columns = excerpt.length // column
    margin = -(-int(5.5 * omega0 * excerpt.rate / (2 * np.pi * frequencies[0])) // column)
    step = max(_STRETCH // (column * len(excerpt.channels)), 2 * margin, 1)
    parts = []
    for first in range(0, columns, step):
        low, high = max(first - margin, 0), min(first + step + margin, columns)
        samples = excerpt.read(low * column, high * column)
        centred = samples - samples.mean(1, keepdim=True)
        power = ops.scalogram(
            centred, frequencies, excerpt.rate, width=high - low, omega0=omega0, padding="reflect"
        )
        parts.append(power[..., first - low : first - low + step])
    excerpt.seconds = (excerpt.seconds[0], (excerpt.first + columns * column) / excerpt.rate)
    return torch.cat(parts, 2)


def plot_scalogram(
    source: PathLike | ArrayLike,
    out: PathLike | None = None,
    *,
    low: float | None = None,
    high: float | None = None,
    omega0: float = 6.0,
    channel: int | None = None,
    start: float = 0.0,
    end: float | None = None,
    sample_rate: float | None = None,
) -> "Figure":
    """Draws each channel's scalogram from ``low`` to ``high`` hertz, saving it to ``out``.

    ``channel`` picks one, counting from 1. ``start`` and ``end`` are in seconds.
    """
    from matplotlib.ticker import EngFormatter

    _check_target(out)
    excerpt = _Excerpt(source, sample_rate, start, end, channel)
    count = len(excerpt.channels)
    if count > _MOST_CHANNELS:
        raise ValueError(
            f"{count} channels do not fit in a picture of at most {_MOST_CHANNELS}; pass a channel"
        )
    high = (
        0.45 * excerpt.rate if high is None else _checks.between("high", high, 0, excerpt.rate / 2)
    )
    if low is None:
        low = min(max(8 * excerpt.rate / excerpt.length, high / 1000), high / 2)
    if not _checks.positive("low", low) < high:
        raise ValueError(
            f"low is {low:g} Hz, but must be under high ({high:g} Hz); pass a lower one"
        )
    frequencies = np.geomspace(low, high, _ROWS)
    decibels = (
        10
        * _power(excerpt, frequencies, _checks.positive("omega0", omega0))
        .clamp(min=1e-30)
        .log10()
        .numpy()
    )
    top = float(decibels.max())
    bottom = min(max(float(np.percentile(decibels, 1)), top - _RANGE_DB), top - 10)
    figure = excerpt.figure("Scalogram", 2 + 2.5 * count)
    panels = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    half_row = (high / low) ** (0.5 / (_ROWS - 1))
    edges = (
        np.linspace(*excerpt.seconds, decibels.shape[2] + 1),
        np.geomspace(low / half_row, high * half_row, _ROWS + 1),
    )
    for panel, number, image in zip(panels, excerpt.channels, decibels, strict=True):
        mesh = panel.pcolormesh(*edges, image, vmin=bottom, vmax=top, cmap="magma", rasterized=True)
        panel.set(yscale="log", ylabel="Frequency (Hz)")
        panel.yaxis.set_major_formatter(EngFormatter())
        if excerpt.recording.n_channels > 1:
            panel.set_title(f"Channel {number + 1}", loc="left", fontsize="medium")
    panels[-1].set_xlabel("Time (s)")
    figure.colorbar(
        mesh, ax=panels, label="Power (dB; a tone of amplitude 1 is 0)", aspect=20 * count**0.5
    )
    if out is not None:
        figure.savefig(out)
    return figure


def _outline(x: Any, y: Any) -> tuple[Any, Any]:
    """Few enough points to draw quickly, keeping each run's lowest and highest."""
    if len(y) <= 4 * _COLUMNS:
        return x, y
    starts = np.linspace(0, len(y), 2 * _COLUMNS, endpoint=False, dtype=int)
    return x[starts].repeat(2), np.stack(
        [np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)], 1
    ).ravel()


def plot_vmd(
    source: PathLike | ArrayLike,
    out: PathLike | None = None,
    *,
    n_modes: int | None = None,
    alpha: float = 2000.0,
    channel: int = 1,
    start: float = 0.0,
    end: float | None = None,
    sample_rate: float | None = None,
) -> "Figure":
    """Draws one channel and its modes beside their spectra, and saves it if ``out`` is given.

    Without ``n_modes``, :func:`pipeops.choose_n_modes` decides.
    """
    _check_target(out)
    excerpt = _Excerpt(source, sample_rate, start, end, channel)
    most = (
        16 if n_modes is None else _checks.integer("the number of modes", n_modes, most=_MOST_MODES)
    )
    if most * excerpt.length > _MOST_MODE_VALUES:
        raise ValueError(
            f"{most} modes of {excerpt.length} samples are over the limit of "
            f"{_MOST_MODE_VALUES} values; "
            f"pass a start and an end at most {_MOST_MODE_VALUES // most / excerpt.rate:.3g} s "
            "apart"
        )
    signal = excerpt.read(0, excerpt.length)[0]
    count = n_modes or int(ops.choose_n_modes(signal, alpha=alpha))
    found = ops.vmd(signal, count, excerpt.rate, alpha=alpha)
    what = f"Modes of channel {channel}" if excerpt.recording.n_channels > 1 else "Modes"
    figure = excerpt.figure(what, 1 + 1.15 * (count + 1))
    panels = figure.subplots(count + 1, 2, sharex="col", width_ratios=(3, 2))
    time = (excerpt.first + np.arange(excerpt.length)) / excerpt.rate
    size = min(excerpt.length, 4096)
    hertz, window = np.fft.rfftfreq(size, 1 / excerpt.rate), torch.hann_window(size)

    def spectrum(wave: torch.Tensor) -> Any:
        frames = torch.fft.rfft(wave.unfold(0, size, size // 2) * window) * (2 / window.sum())
        return 10 * frames.abs().square().mean(0).clamp(min=1e-30).log10().numpy()

    whole = spectrum(signal)
    limits = (max(np.percentile(whole, 1) - 20, whole.max() - 130), whole.max() + 8)
    centres = [None, *found.frequencies.tolist()]
    for number, ((left, right), wave, centre) in enumerate(
        zip(panels, [signal, *found.modes], centres, strict=True)
    ):
        colour = "C0" if number else "0.25"
        left.plot(*_outline(time, wave.numpy()), colour, linewidth=0.5)
        left.set(
            xlim=excerpt.seconds, ylabel=f"Mode {number}\n{centre:.5g} Hz" if number else "Signal"
        )
        right.plot(hertz, whole, "0.8", hertz, spectrum(wave), colour, linewidth=0.7)
        right.set(xlim=(0, excerpt.rate / 2), ylim=limits, ylabel="dB")
        if number:
            right.axvline(centre, color="C3", linewidth=0.7, linestyle="--")
    panels[0, 0].set_title("Amplitude", fontsize="medium")
    state = "" if found.converged else f" (not settled after {int(found.iterations)} sweeps)"
    panels[0, 1].set_title(f"Spectrum{state}", fontsize="medium")
    panels[-1, 0].set_xlabel("Time (s)")
    panels[-1, 1].set_xlabel("Frequency (Hz)")
    figure.align_ylabels()
    if out is not None:
        figure.savefig(out)
    return figure
