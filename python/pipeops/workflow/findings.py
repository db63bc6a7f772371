"""What an evaluation hands to the report."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeops.data.recordings import Samples
from pipeops.workflow.model import Config


class Example(NamedTuple):
    path: str
    start: float
    end: float
    samples: Samples  # (channels, time), at the model's rate


@dataclass(frozen=True)
class Findings:
    """Classes are numbered as in ``config.labels``."""

    scores: dict[str, Any]  # what evaluate returns
    config: Config
    truth: NDArray[np.int64]  # each window's class
    features: NDArray[np.float32]  # (windows, features), for a sample of the windows
    feature_truth: NDArray[np.int64]
    examples: dict[str, Example]  # a typical window of each class that was scored
    roc: dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]]  # false and true positive rates
