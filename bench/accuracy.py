"""Trains and scores the models on public data, and prints the table of docs/accuracy.md.

python bench/accuracy.py DATA [--only MODEL:SET ...] [--validation]
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np

import pipeops

TARGETS = {
    "cwru": {
        "features-rf": None,
        "cnn-gru": 0.98,
        "sg-lvit": 0.98,
        "cnn-mamba": 0.98,
        "vmd-rf": 0.9,
    },
    "hydrophone": {
        "features-rf": None,
        "cnn-gru": 0.95,
        "sg-lvit": 0.95,
        "cnn-mamba": 0.95,
        "vmd-rf": None,
    },
    "gpla12": {"features-rf": None, "cnn-gru": 0.97},
    "skab": {"features-rf": None, "tlpn": 0.95, "tlcn": 0.95},
}
WINDOWS = {"cwru": 0.25, "hydrophone": 0.5, "skab": 30}
# Further runs, which depart from the default recipe in ways chosen on the validation split.
_LEVELS_MATTER = {
    "epochs": 24,
    "colour": 0,
    "stretch": 0,
    "noisy_share": 0,
    "shift": 0.5,
    "pre_emphasis": 0,
    "snr_threshold": 100,
    "n_frequencies": 48,
    "omega0": 16,
    "frequency_range": (0.04, 0.48),
}
VARIANTS = {
    "cnn-gru:gpla12:tuned": _LEVELS_MATTER,
    "cnn-gru:gpla12:offset": _LEVELS_MATTER | {"keep_offset": True},
}


def gpla12(folder):
    """Arrays, split within each class: rows 0 to 39, 40 to 45, and the rest."""
    signals = np.loadtxt(folder / "data.csv", np.float32, delimiter=",")
    labels = np.loadtxt(folder / "label.csv").astype(int)
    places = [np.count_nonzero(labels[:row] == label) for row, label in enumerate(labels)]
    return (signals, labels), {
        "split": np.take(["train", "val", "test"], np.digitize(places, [40, 46]))
    }


def skab(folder, scratch):
    """A manifest that splits the logs by their number."""
    with (scratch / "skab.csv").open("w", newline="", encoding="utf-8") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "split"])
        for path in sorted(folder.resolve().glob("valve*/*.csv")):
            manifest.writerow([path, ("train", "train", "val", "test")[int(path.stem) % 4]])
    # The logs' other column, changepoint, is a label too.
    sensors = ["Accelerometer*", "Current", "Pressure", "Temperature", "Thermocouple", "Vol*"]
    return scratch / "skab.csv", {"label_column": "anomaly", "channels": sensors}


def data_set(name, folder, scratch):
    """The data, and the arguments that say how to read it."""
    if name == "gpla12":
        return gpla12(folder)
    return skab(folder, scratch) if name == "skab" else (folder / "manifest.csv", {})


def row(run, arguments, scratch):
    model, name, *variant = run.split(":")
    data, reading = data_set(name, arguments.data / name, scratch)
    settings = {"window": WINDOWS.get(name), **VARIANTS.get(run, {}), **reading}
    began = time.process_time()
    trained = pipeops.train(
        data, model, seed=arguments.seed, device="cpu", progress=False, **settings
    )
    seconds = time.process_time() - began
    cells = [
        name,
        ", ".join([f"`{model}`", *variant]),
        f"{trained.config.training['val_accuracy']:.3f}",
    ]
    if arguments.validation:
        return [*cells, *[""] * 4, f"{seconds:.0f}"]
    clean, *noisy = (
        pipeops.evaluate(trained, data, snr=snr, **reading)["accuracy"]
        for snr in ((None,) if name == "skab" else (None, 10, 0))
    )
    target = TARGETS[name][model]
    verdict = f"{target:.2f}, {'met' if clean >= target else '**missed**'}" if target else ""
    with_noise = [f"{each:.3f}" for each in noisy] or ["", ""]
    return [*cells, f"{clean:.3f}", verdict, *with_noise, f"{seconds:.0f}"]


def main():
    runs = [f"{model}:{name}" for name, targets in TARGETS.items() for model in targets]
    runs = sorted([*runs, *VARIANTS], key=lambda run: list(TARGETS).index(run.split(":")[1]))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help=f"a folder that holds {', '.join(TARGETS)}")
    parser.add_argument("--only", nargs="+", choices=runs, default=runs, metavar="MODEL:SET")
    parser.add_argument("--validation", action="store_true", help="leave the test splits alone")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    needed = {run.split(":")[1] for run in arguments.only}
    if missing := {name for name in needed if not (arguments.data / name).is_dir()}:
        parser.error(f"{arguments.data} has no {', '.join(sorted(missing))}; see docs/accuracy.md")
    print("| data | model | validation | test | target | 10 dB | 0 dB | CPU seconds |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for run in arguments.only:
            print("|", " | ".join(row(run, arguments, Path(scratch))), "|", flush=True)


if __name__ == "__main__":
    main()
