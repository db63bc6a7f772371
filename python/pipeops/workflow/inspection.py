"""Describes the installation, a recording or a saved model."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from pipeops import models, ops
from pipeops.data.recordings import PathLike, SoundFile
from pipeops.workflow.model import load


def info(path: PathLike | None = None) -> dict[str, Any]:
    """Back ends and versions; or how a recording is read; or what a saved model takes."""
    if path is None:
        return {
            "pipeops": version("pipeops"),
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "backends": {name: cause or "available" for name, cause in ops.backends().items()},
            "instruction_set": ops.instruction_set(),
            "threads": torch.get_num_threads(),
            "models": models.names(),
        }
    if Path(path).is_dir():
        model = load(path)
        return {
            "model": model.config.model,
            "labels": model.labels,
            "sample_rate": model.config.sample_rate,
            "n_channels": model.config.n_channels,
            "window": model.window,
            "parameters": sum(each.numel() for each in model.network.parameters()),
            "options": model.config.options,
        }
    recording = SoundFile(path)
    return {
        "path": recording.name,
        "format": recording.format,
        "sample_rate": recording.sample_rate,
        "channels": [str(number + 1) for number in range(recording.n_channels)],
        "samples": recording.samples,
        "seconds": recording.seconds,
    }
