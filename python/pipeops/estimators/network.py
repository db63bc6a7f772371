"""A torch network as an estimator. It is saved as safetensors."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from pipeops.datasets.framing import Framing
from pipeops.estimators.base import Estimator, Job, StartTimes
from pipeops.estimators.serialising import serialised
from pipeops.estimators.torch_trainer import Trainer
from pipeops.io.recording import Samples
from pipeops.models import Network


class NetworkEstimator(Estimator):
    weights_file = "model.safetensors"
    can_accelerate = True

    def __init__(self, network: Network):
        self.network, self.cleaner = network, network.cleaner

    @classmethod
    def create(cls, build: Callable[[], Any], seed: int) -> Self:
        # The first weights are drawn on the CPU, and the caller's generator is left as it was.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return cls(build())

    @classmethod
    def load(cls, path: Path, build: Callable[[], Any], versions: Mapping[str, Any]) -> Self:
        estimator = cls.create(build, seed=0)
        estimator.network.load_state_dict(safetensors.torch.load_file(path), strict=True)
        return estimator

    def to_bytes(self) -> bytes:
        return serialised(self.network.state_dict())

    def fit(self, job: Job) -> dict[str, Any]:
        with torch.random.fork_rng():
            results = Trainer(self.network, job).fit()
        self.network.cpu().eval()
        return results

    def probabilities(self, windows: Samples, starts: StartTimes) -> NDArray[np.float64]:
        return self._run(self.network, windows, starts).double().softmax(1).numpy()

    def features(self, windows: Samples, starts: StartTimes) -> NDArray[np.float32]:
        return self._run(self.network.features, windows, starts).float().numpy()

    @torch.inference_mode()
    def _run(self, function: Any, windows: Samples, starts: StartTimes) -> torch.Tensor:
        device = next(self.network.eval().parameters()).device
        clock = None if starts is None else torch.as_tensor(starts, device=device)
        return function(torch.as_tensor(windows, device=device), clock).cpu()

    def batch_size(self, framing: Framing) -> int:
        return framing.batch_size

    @property
    def n_classes(self) -> int:
        return self.network.n_classes

    def move_to(self, device: str | torch.device) -> None:
        self.network.to(device).eval()

    def describe(self) -> dict[str, Any]:
        return {"parameters": sum(weight.numel() for weight in self.network.parameters())}
