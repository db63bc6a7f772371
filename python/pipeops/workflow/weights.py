"""What a model has learnt, as a file: safetensors for a network and skops for a pipeline."""

import warnings
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from packaging.version import Version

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
    path = storage.weights_file(folder, storage.PIPELINE, sha256)
    pipeline = load_pipeline(path, config.training["scikit-learn"])
    if list(pipeline.classes_) != list(range(len(config.labels))):
        raise ValueError("the pipeline's classes are not those of its labels")
    return pipeline


def load_pipeline(path: Path, saved_with: str) -> Any:
    import skops.io
    from sklearn.exceptions import InconsistentVersionWarning

    installed = version("scikit-learn")
    if Version(saved_with).release[:2] > Version(installed).release[:2]:
        raise ImportError(
            f"{path.parent} was saved with scikit-learn {saved_with}, but {installed} is "
            "installed; upgrade pipeops and scikit-learn"
        )
    # Tests hold every release that pyproject.toml allows to the earlier ones' files.
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return skops.io.load(path, trusted=models.trusted_types())
