"""From labelled data to a trained model."""

import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from pipeops import models
from pipeops.data.folders import check_free
from pipeops.data.recordings import PathLike
from pipeops.data.segments import Data, Segment, read_segments
from pipeops.data.splits import assign_splits
from pipeops.data.windows import Framing, Windows
from pipeops.ops import _checks
from pipeops.workflow import provenance
from pipeops.workflow.fitting import Trainer, accelerated
from pipeops.workflow.model import Config, Model, files_of_model

_log = logging.getLogger("pipeops")


def train(
    data: Data,
    model: str = "cnn-gru",
    out: PathLike | None = None,
    *,
    window: float | None = None,
    sample_rate: float | None = None,
    groups: ArrayLike | None = None,
    split: ArrayLike | None = None,
    recipe: str = "default",
    seed: int = 0,
    device: str | None = None,
    mixed_precision: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Trains a model, and saves it if ``out`` is given.

    Args:
        data: A folder with a subfolder per class, a manifest CSV, or ``(X, y)`` with ``X`` of
            shape ``(rows, time)`` or ``(rows, channels, time)``.
        model: One of ``pipeops.models.names()``.
        out: A new folder for the model.
        window: In seconds. By default the model's own for files, and a whole row for arrays.
        sample_rate: In hertz, for arrays (1 if left out) or in place of the files' own.
        groups: For arrays, a name for each row. Rows of one group stay on one side of the split.
        split: For arrays, ``"train"``, ``"val"`` or ``"test"`` for each row.
        recipe: ``"default"`` or ``"paper"``.
        seed: Fixes the split, the first weights, the order of the batches and the noise.
        device: ``"cpu"`` keeps training off the GPU.
        mixed_precision: ``"no"``, ``"bf16"`` or ``"fp16"``.
        overwrite: Lets ``out`` be a saved model, which is replaced.
        progress: Shows a progress bar on stderr.
        **settings: Changes to the recipe, such as ``epochs``, and the model's options.
    """
    chosen = _recipe(model, recipe, settings)
    seed = _checks.integer("seed", seed, least=0)
    _checks.choice("device", device or "auto", ("auto", "cpu"))
    _checks.choice("mixed_precision", mixed_precision or "no", ("no", "bf16", "fp16"))
    if out is not None:
        check_free(out, files_of_model(out), overwrite)
    segments = read_segments(data, sample_rate, groups, split)
    if window is None:
        from_files = isinstance(data, (str, os.PathLike))
        window = models.default_window(model) if from_files else segments[0].recording.seconds
    framing = _framing(segments, _checks.positive("window", window), chosen.overlap)
    labels = sorted({segment.label for segment in segments})
    # A recording that gives no window must not use up a place in the split.
    segments = assign_splits([segment for segment in segments if framing.fits(segment)], seed)
    training, validation = (
        Windows([segment for segment in segments if segment.split == side], framing)
        for side in ("train", "val")
    )
    config = Config(
        model=model,
        labels=_trainable(labels, training),
        **vars(framing),
        options=_as_json({**models.options(model), **chosen.options}),
        level_range=np.stack([training.levels.min(0), training.levels.max(0)], 1).tolist(),
        training=_as_json(
            {"pipeops": version("pipeops"), "recipe": recipe, "seed": seed, **chosen.settings()}
        ),
        trained_on=provenance.describe(segments),
    )
    with torch.random.fork_rng(), accelerated(device, mixed_precision) as accelerator:
        torch.manual_seed(seed)
        network = config.create_network()
        _log.info(
            "Training %s on %d windows of %d classes, with %d for validation (%s)",
            *(model, len(training), len(config.labels), len(validation), accelerator.device),
        )
        trainer = Trainer(accelerator, network, chosen, config.labels, training, validation, seed)
        config.training |= trainer.fit(progress)
        trained = Model(config, network.cpu().eval())
        if out is not None and accelerator.is_main_process:
            trained.save(out, overwrite=overwrite)
        accelerator.wait_for_everyone()
    return trained


def _recipe(model: str, name: str, settings: dict[str, Any]) -> models.Recipe:
    recipe = models.recipe(model, name)
    for key in settings:
        _checks.choice("a setting", key, [*recipe.settings(), *models.options(model)])
    return recipe.changed(settings)


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    """What a saved model will hold, so that it behaves the same before and after loading."""
    return json.loads(json.dumps(values, default=lambda value: value.tolist()))


def _framing(segments: Sequence[Segment], window: float, overlap: float) -> Framing:
    """At the commonest rate, to which the other recordings are resampled."""
    longest = max(segment.end - segment.start for segment in segments)
    rates = Counter(sorted(segment.recording.sample_rate for segment in segments))
    channels = Counter(segment.recording.n_channels for segment in segments)
    rate = rates.most_common(1)[0][0]
    n_times = max(round(window * rate), 1)
    if n_times > round(longest * rate):
        raise ValueError(
            f"the window is {window:g} s, but the longest recording lasts {longest:g} s; "
            "pass a shorter window"
        )
    hop = max(round(n_times * (1 - overlap)), 1)
    return Framing(rate, channels.most_common(1)[0][0], n_times, hop)


def _trainable(labels: list[str], training: Windows) -> list[str]:
    if len(labels) < 2:
        raise ValueError(
            f"every recording is labelled {labels[0]!r}; training needs two classes or more"
        )
    if untrained := sorted(set(labels) - set(training.labels)):
        raise ValueError(
            f"no usable training window is labelled {', '.join(map(repr, untrained))}; "
            "add training recordings of each class that are longer than the window"
        )
    return labels
