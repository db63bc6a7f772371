"""The short script that a user would write in place of each command, on the fastest stock parts.

`python commands.py NAME ARGUMENT...` runs one, which prints its answer as JSON. Each imports
only what it needs, and does none of a command's checking.
"""

import json
import sys


def _read(path):
    """Returns the samples as float32 (channels, time), and the rate."""
    if path.endswith(".wav"):
        import soundfile

        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        return samples.T, rate
    import numpy as np

    table = np.loadtxt(path, delimiter=",", skiprows=1)
    rate = (len(table) - 1) / (table[-1, 0] - table[0, 0])
    return table[:, 1:].T.astype(np.float32), round(rate)


def info(path):
    samples, rate = _read(path)
    return {"sample_rate": rate, "samples": samples.shape[1]}


def hits(path):
    import numpy as np

    samples, rate = _read(path)
    found = []
    for x in samples:
        x = x - np.median(x)
        size = np.abs(x)
        level = max(0.1 * size.max(), 10 ** (16 / 20) * np.median(size) / 0.6745)
        over = np.flatnonzero(size >= level)
        for run in np.split(over, np.flatnonzero(np.diff(over) > 0.001 * rate) + 1):
            burst = x[run[0] : run[-1] + 1]
            found.append(
                {
                    "start": run[0] / rate,
                    "peak": float(np.abs(burst).max()),
                    "rise_time": np.abs(burst).argmax() / rate,
                    "counts": int(np.diff(burst >= level, prepend=False).sum() + 1) // 2,
                    "energy": float(burst @ burst) / rate,
                }
            )
    return found


def echoes(path, sweep):
    import numpy as np
    from scipy import fft
    from scipy.signal import find_peaks, hilbert

    (heard,), rate = _read(path)
    (played,), _ = _read(sweep)
    size = fft.next_fast_len(len(heard) + len(played), real=True)
    spectrum = fft.rfft(played, size)
    power = np.abs(spectrum) ** 2
    inverse = spectrum.conj() / (power + 1e-3 * np.average(power, weights=power))
    envelope = np.abs(hilbert(fft.irfft(fft.rfft(heard, size) * inverse, size)))[: len(heard)]
    peaks = find_peaks(envelope, 0.05 * envelope.max(), distance=rate // 500)[0]
    return (170 * (peaks[1:] - peaks[0]) / rate).tolist()


def scalogram(path, out):
    import fcwt
    import matplotlib.pyplot as plt
    import numpy as np

    (x,), rate = _read(path)
    rows, columns, high = 192, 1200, 0.45 * rate
    low = max(8 * rate / len(x), high / 1000)
    wavelet = fcwt.Morlet(6 / (2 * np.pi))
    scales = fcwt.Scales(wavelet, fcwt.FCWT_LOGSCALES, int(rate), low, high, rows)
    engine = fcwt.FCWT(wavelet, 2, False, False)
    cell = len(x) // columns
    # Stretches that stay in the caches are quicker than the whole signal at once.
    step, parts = max(65_536 // cell, 1) * cell, []
    for first in range(0, cell * columns, step):
        stretch = np.ascontiguousarray(x[first : min(first + step, cell * columns)])
        transform = np.empty((rows, len(stretch)), np.complex64)
        engine.cwt(stretch, scales, transform)
        pairs = transform.view(np.float32).reshape(rows, -1, 2 * cell)
        parts.append(np.einsum("ijk,ijk->ij", pairs, pairs))
    image = 10 * np.log10(np.hstack(parts) + 1e-30)
    figure, panel = plt.subplots(figsize=(11, 4.5), dpi=160, layout="constrained")
    hertz = np.geomspace(high, low, rows)
    mesh = panel.pcolormesh(np.arange(columns) * cell / rate, hertz, image, cmap="magma")
    panel.set(yscale="log", xlabel="Time (s)", ylabel="Frequency (Hz)", title=path)
    figure.colorbar(mesh, label="Power (dB)")
    figure.savefig(out)
    return hertz[image.mean(1).argmax()]


def _features(windows, rate):
    """Returns the features of features-rf: 8 of the waveform, 10 of the spectrum, and 32 bands."""
    import numpy as np
    from scipy import fft

    mean = windows.mean(1, keepdims=True)
    x = windows - mean
    squares = x * x
    variance = squares.mean(1)
    total = variance + mean[:, 0] ** 2
    power = np.abs(fft.rfft(x * np.hanning(x.shape[1]).astype(x.dtype), workers=-1)[:, 1:]) ** 2
    hertz = fft.rfftfreq(x.shape[1], 1 / rate)[1:].astype(x.dtype)
    shares = power / power.sum(1, keepdims=True)
    centroid = shares @ hertz
    levels = [variance, total, total * x.shape[1], np.ptp(x, 1), power.max(1)]
    bands = np.add.reduceat(power, np.arange(32) * power.shape[1] // 32, 1)
    others = [
        (squares * squares).mean(1) / variance**2,
        (squares * x).mean(1) / variance**1.5,
        np.diff(x > 0).mean(1),
        centroid,
        shares @ hertz**2 - centroid**2,
        hertz[(shares.cumsum(1) >= 0.85).argmax(1)],
        np.exp(np.log(power).mean(1)) / power.mean(1),
        np.sort(hertz[np.argpartition(-power, 4)[:, :5]]),
    ]
    return np.column_stack([mean, np.log10(np.column_stack([*levels, bands])), *others])


def _windows(path):
    """Returns windows of one second that overlap by half, and the rate."""
    from numpy.lib.stride_tricks import sliding_window_view

    samples, rate = _read(path)
    return sliding_window_view(samples[0], rate)[:: rate // 2], rate


def _in_batches(function, windows, size=64):
    import numpy as np

    return np.concatenate(
        [function(windows[at : at + size]) for at in range(0, len(windows), size)]
    )


def _labelled(folder):
    """Returns every file's windows, their labels and their files' numbers, and the rate."""
    from pathlib import Path

    import numpy as np

    classes = sorted(path for path in Path(folder).iterdir() if path.is_dir())
    files = [file for path in classes for file in sorted(path.iterdir())]
    windows, rates = zip(*(_windows(str(file)) for file in files), strict=True)
    numbers = np.repeat(np.arange(len(files)), [len(of_file) for of_file in windows])
    labels = np.array([file.parent.name for file in files])[numbers]
    return np.concatenate(windows), labels, numbers, rates[0]


def _fitted(windows, labels, rate):
    """Fits a forest. As in our recipe, each window gets a coloured copy, and half a noisy one."""
    import numpy as np
    from scipy import fft
    from sklearn.ensemble import RandomForestClassifier

    random, length = np.random.default_rng(0), windows.shape[1]
    ripples = np.cos(np.arange(9)[:, None] * np.linspace(0, np.pi, length // 2 + 1), dtype="f")

    def noisy(batch):
        size = batch.std(1, keepdims=True) * 10 ** (-random.uniform(5, 30, (len(batch), 1)) / 20)
        return _features(batch + size.astype("f") * random.standard_normal(batch.shape, "f"), rate)

    def coloured(batch):
        gain = np.exp(0.1 * random.standard_normal((len(batch), 9), "f") @ ripples)
        return _features(fft.irfft(fft.rfft(batch, workers=-1) * gain, length, workers=-1), rate)

    plain = _in_batches(lambda batch: _features(batch, rate), windows)
    features = np.vstack([plain, _in_batches(coloured, windows), _in_batches(noisy, windows[::2])])
    forest = RandomForestClassifier(200, class_weight="balanced", n_jobs=-1, random_state=0)
    return forest.fit(features, np.concatenate([labels, labels, labels[::2]]))


def _score(forest, windows, labels, rate):
    return forest.score(_in_batches(lambda batch: _features(batch, rate), windows), labels)


def train_forest(folder, out):
    import pickle

    windows, labels, files, rate = _labelled(folder)
    trained, held_out = files % 10 < 7, (files % 10 >= 7) & (files % 10 < 9)
    forest = _fitted(windows[trained], labels[trained], rate)
    with open(out, "wb") as file:  # noqa: PTH123
        pickle.dump(forest, file)
    return _score(forest, windows[held_out], labels[held_out], rate)


def predict_forest(model, path):
    import pickle

    with open(model, "rb") as file:  # noqa: PTH123
        forest = pickle.load(file)
    windows, rate = _windows(path)
    features = _in_batches(lambda batch: _features(batch, rate), windows)
    return forest.predict_proba(features).tolist()


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
