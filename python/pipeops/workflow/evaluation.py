"""Scores a model on data that it has not seen."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from pipeops.data.augmentation import add_noise
from pipeops.data.recordings import PathLike
from pipeops.data.segments import Data, read_segments
from pipeops.data.windows import Windows
from pipeops.ops import _checks
from pipeops.workflow.model import Model, as_model
from pipeops.workflow.provenance import Seen


def evaluate(
    model: Model | PathLike,
    data: Data,
    *,
    snr: float | None = None,
    seed: int = 0,
    sample_rate: float | None = None,
    groups: ArrayLike | None = None,
    split: ArrayLike | None = None,
) -> dict[str, Any]:
    """Scores the data's test split, or all of it if the model was trained on none of it.

    Args:
        model: A model or its folder.
        data: As for :func:`train`, as are ``groups`` and ``split``.
        snr: Adds white noise this many dB under each window's and channel's power.
        seed: Fixes that noise.
        sample_rate: In hertz, for arrays (the model's if left out) or in place of the files' own.

    Returns:
        ``accuracy`` and ``macro_f1`` over windows, with the other keys in docs/commands.md.
    """
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    model = as_model(model)
    if snr is not None:
        snr = _checks.between("snr", snr, -100, 200)
    noise = torch.Generator().manual_seed(_checks.integer("seed", seed, least=0))
    if sample_rate is None and isinstance(data, (tuple, list)):
        sample_rate = model.config.sample_rate
    seen = Seen(model.config.trained_on)
    segments, scored = seen.held_out(read_segments(data, sample_rate, groups, split))
    if unknown := sorted({segment.label for segment in segments} - set(model.labels)):
        raise ValueError(
            f"the model has never seen the label(s) {', '.join(map(repr, unknown))}; "
            f"use its own: {', '.join(model.labels)}"
        )
    windows = Windows(segments, model.config.framing)
    if not len(windows):
        raise ValueError(
            f"the data has no usable window of {model.window:g} s; pass longer, live recordings"
        )
    predicted = []
    for _, batch in windows.batches():
        if snr is not None:
            batch = add_noise(torch.from_numpy(batch), snr, noise).numpy()
        predicted += [model.labels[best] for best in model.probabilities(batch).argmax(1)]
    confusion = confusion_matrix(windows.labels, predicted, labels=model.labels)
    precision, recall, f1, support = precision_recall_fscore_support(
        windows.labels, predicted, labels=model.labels, zero_division=0
    )
    occurring = confusion.sum(0) + confusion.sum(1) > 0
    return {
        "accuracy": float(np.trace(confusion) / len(windows)),
        "macro_f1": float(f1[occurring].mean()),
        "split": scored,
        "snr": snr,
        "windows": len(windows),
        "skipped_windows": dict(windows.skipped),
        "recordings": len({segment.recording.fingerprint for segment in segments}),
        "within_recording": any(map(seen.shares_recording, segments)),
        "trained_groups": sorted(
            {each.group for each in segments if each.group and each.group in seen.groups}
        ),
        "unusual_level_windows": int(model.is_unusual(windows.levels).sum()),
        "labels": model.labels,
        "classes": {
            label: {
                "precision": float(precision[i]),
                "recall": float(recall[i]),
                "f1": float(f1[i]),
                "windows": int(support[i]),
            }
            for i, label in enumerate(model.labels)
        },
        "confusion": confusion.tolist(),
    }
