"""What a model has learnt, as a file: safetensors for a network and skops for a pipeline."""

import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from pipeops import models
from pipeops.workflow import storage
from pipeops.workflow.config import Config


def to_bytes(estimator: Any) -> bytes:
    if isinstance(estimator, models.Network):
        state = estimator.state_dict()
        return safetensors.torch.save(
            {name: state[name].cpu().contiguous().clone() for name in state}
        )
    import skops.io

    return skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)


def from_folder(folder: Path, config: Config, sha256: str | None) -> Any:
    if models.is_network(config.model):
        with torch.random.fork_rng([]):
            network = config.create()
        path = storage.weights_file(folder, storage.NETWORK, sha256)
        network.load_state_dict(safetensors.torch.load_file(path), strict=True)
        return network
    import skops.io

    path = storage.weights_file(folder, storage.PIPELINE, sha256)
    try:
        pipeline = skops.io.load(path, trusted=models.trusted_types())
    except Exception as error:
        then, now = config.training["scikit-learn"], version("scikit-learn")
        if then == now:
            raise
        raise ImportError(
            f"{folder} was saved with scikit-learn {then}, and {now} cannot open it ({error}); "
            f"install scikit-learn=={then}, or train again"
        ) from error
    if list(pipeline.classes_) != list(range(len(config.labels))):
        raise ValueError("the pipeline's classes are not those of its labels")
    return pipeline
