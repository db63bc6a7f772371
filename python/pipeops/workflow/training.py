"""From labelled data to a trained model."""

import logging
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pipeops import models
from pipeops.data.readers import Reading
from pipeops.data.recordings import PathLike
from pipeops.data.sources import Data
from pipeops.data.splits import assign_splits
from pipeops.workflow import storage
from pipeops.workflow.checkpoints import Checkpoint, check_same_run
from pipeops.workflow.dataset import open_dataset
from pipeops.workflow.learning import Plan, changed_recipe, configure, learn, run_of
from pipeops.workflow.model import Model, load
from pipeops.workflow.processes import accelerated, wait_for_everyone

_log = logging.getLogger("pipeops")


def train(
    data: Data,
    model: str = "cnn-gru",
    out: PathLike | None = None,
    *,
    window: float | None = None,
    group: str | None = None,
    groups: ArrayLike | None = None,
    split: ArrayLike | None = None,
    recipe: str = "default",
    seed: int = 0,
    device: str | None = None,
    mixed_precision: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """Trains a model, and saves it if ``out`` is given.

    Args:
        data: A folder with a subfolder per class, a manifest CSV, or ``(X, y)`` with ``X`` of
            shape ``(rows, time)`` or ``(rows, channels, time)``.
        model: One of ``pipeops.models.names()``.
        out: A new folder for the model, and for a checkpoint until it is trained.
        window: In seconds. By default the model's own for files, and a whole row for arrays.
        group: A regular expression. Files in whose names it finds the same text are one group.
        groups: For arrays, a name for each row. Rows of one group stay on one side of the split.
        split: For arrays, ``"train"``, ``"val"`` or ``"test"`` for each row.
        recipe: ``"default"`` or ``"paper"``.
        seed: Fixes the split, the first weights, the order of the batches and the noise.
        device: ``"cpu"`` keeps training off the GPU.
        mixed_precision: ``"no"``, ``"bf16"`` or ``"fp16"``.
        overwrite: Lets ``out`` hold a saved model or an unfinished run, which is replaced.
        resume: Goes on with the run in ``out``, wherever it was stopped, to the same result.
        progress: Shows a progress bar on stderr.
        **settings: Changes to the recipe, such as ``epochs``; the model's options; and how to read
            the data, such as ``channels`` or ``sample_rate`` (1 Hz for arrays if left out).
    """
    reading = Reading.taken_from(settings)
    chosen = changed_recipe(model, recipe, settings)
    plan = Plan(model, recipe, chosen, seed, device, mixed_precision, progress)
    folder = None if out is None else Path(out)
    _check_folder(folder, overwrite, resume)
    dataset = open_dataset(
        data, window, models.default_window(model), reading, group, groups, split
    )
    segments = assign_splits(dataset.segments, seed, dataset.framing.seconds)
    if short := sorted({label for each in segments if each.is_block for label in each.labels}):
        _log.warning(
            "Too few recordings of %s to split: they are divided in time, with gaps, so every "
            "score is within-recording",
            ", ".join(short),
        )
    with accelerated(models.is_network(model), device, mixed_precision) as accelerator:
        config = configure(plan, dataset, segments, accelerator.num_processes)
        checkpoint = Checkpoint(folder, run_of(config)) if folder else None
        finished = _resume(checkpoint, overwrite) if checkpoint and resume else None
        # No process may write to the folder while another still looks at it.
        wait_for_everyone(accelerator)
        trained = finished or learn(plan, config, segments, accelerator, checkpoint)
        if checkpoint and accelerator.is_main_process:
            if not finished:
                # A checkpoint beside a model shows that its run was told to replace it.
                trained.save(checkpoint.folder, overwrite=overwrite or bool(checkpoint.state))
            storage.settle(checkpoint.folder)
            checkpoint.path.unlink(missing_ok=True)
        wait_for_everyone(accelerator)
    return trained


def _check_folder(folder: Path | None, overwrite: bool, resume: bool) -> None:
    if folder is None:
        if resume:
            raise ValueError("resume needs the folder of the run; pass it as out")
        return
    storage.check_target(folder, overwrite or resume)
    if (folder / storage.CHECKPOINT).exists() and not (overwrite or resume):
        raise FileExistsError(
            f"{folder} holds an unfinished run; pass --resume to go on with it, "
            "or --overwrite to start again"
        )


def _resume(checkpoint: Checkpoint, overwrite: bool) -> Model | None:
    """Loads the checkpoint, and returns the folder's model if this very run has made it."""
    folder = checkpoint.folder
    with suppress(ValueError) if overwrite else nullcontext():
        checkpoint.load()
    if storage.holds_model(folder):
        with suppress(ValueError) if overwrite or checkpoint.state else nullcontext():
            model = load(folder)
            check_same_run(folder, run_of(model.config), checkpoint.run)
            _log.info("The run in %s had already finished", folder)
            return model
    return None
