"""Small labelled recordings that are quick to learn: a tone for each class, in noise."""

import numpy as np
import soundfile

RATE = 2000
TONES = {"hum": 100, "whine": 600}
# A window of 0.128 s and a small image keep a training to seconds.
QUICK = {
    "window": 0.128,
    "epochs": 4,
    "batch_size": 8,
    "n_frequencies": 16,
    "n_steps": 2,
    "progress": False,
}


def tone(label, seed, seconds=1.0, rate=RATE, channels=1):
    """(channels, samples)."""
    random = np.random.default_rng([seed, TONES[label]])
    time = np.arange(round(seconds * rate)) / rate
    wave = 0.2 * np.sin(2 * np.pi * TONES[label] * time + random.uniform(0, 7))
    return wave + 0.02 * random.normal(size=(channels, len(time)))


def write(path, samples, rate=RATE, subtype="PCM_16"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.transpose(samples), rate, subtype)
    return path


def class_folders(folder, each=6, first_seed=0):
    for label in TONES:
        for number in range(each):
            suffix = "flac" if number % 2 else "wav"
            write(folder / label / f"{number}.{suffix}", tone(label, first_seed + number))
    return folder
