"""A network's training loop.

Each epoch draws its randomness from the seed and its own number, so a run that is resumed after any
epoch goes on exactly as it would have.
"""

import copy
import logging
import math
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from pipeops.datasets.augmentation import colour, shift, stretch, with_noisy_copies
from pipeops.datasets.windows import Windows
from pipeops.estimators.base import Job
from pipeops.estimators.checkpoints import Tensors
from pipeops.estimators.memory import FEWEST_WINDOWS, windows_per_pass
from pipeops.estimators.objective import Objective, class_weights
from pipeops.estimators.replay import Replay
from pipeops.models import Network

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
_MOST_GRADIENT_NORM = 5.0

_log = logging.getLogger("pipeops")


def _batch_statistics(network: nn.Module) -> dict[str, Tensor]:
    norms = [pair for pair in network.named_modules() if isinstance(pair[1], _BATCH_NORMS)]
    return {key: buffer for name, norm in norms for key, buffer in norm.named_buffers(name, False)}


def _learnt(network: nn.Module) -> dict[str, Tensor]:
    """Returns the tensors that training changes, without frozen weights or fixed statistics."""
    weights = network.named_parameters()
    trained = {name: weight.data for name, weight in weights if weight.requires_grad}
    return trained | _batch_statistics(network)


def _assign(network: nn.Module, values: dict[str, Tensor]) -> None:
    for name, tensor in _learnt(network).items():
        tensor.copy_(values[name])


class Trainer:
    def __init__(self, network: Network, job: Job):
        self.network, self.job = network, job
        self.accelerator, self.recipe = accelerator, recipe = job.accelerator, job.recipe
        training, processes = job.training, accelerator.num_processes
        if len(training) < FEWEST_WINDOWS * processes:
            raise ValueError(
                f"{len(training)} windows are too few for {processes} processes; use fewer"
            )
        # Batches are nearly equal, since batch normalisation cannot learn from a last one of 1.
        self.steps = max(len(training) // (recipe.batch_size * processes), 1)
        self.targets = torch.from_numpy(training.targets(job.labels))
        weights = torch.ones(len(job.labels))
        if recipe.class_weights:
            weights = class_weights(self.targets, len(job.labels))
        training.keep_decoded()
        job.validation.keep_decoded()
        batches = training.batches(training.framing.batch_size)
        network.prepare(torch.from_numpy(windows) for _, windows in batches)
        objective = Objective(network, recipe, weights).to(accelerator.device).train()
        # Frozen weights are shared with the copy below, since they never change.
        frozen = {id(weight): weight for weight in network.parameters() if not weight.requires_grad}
        # This copy holds a moving average of the weights, which is what is validated and kept.
        # Moving it, even to where it is, packs a recurrent layer's weights as cuDNN wants them.
        self.averaged = copy.deepcopy(objective, frozen).to(accelerator.device).eval()
        self.windows_per_pass = self._windows_per_pass()
        self.replays = [Replay(part) for part in self.averaged.network.fixed_parts()]
        self.weights = [weight for weight in objective.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(self.weights, weight_decay=recipe.weight_decay, fused=True)
        self.objective, self.optimizer = accelerator.prepare(objective, optimizer)
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}

    def _windows_per_pass(self) -> int:
        training = self.job.training
        window = torch.from_numpy(training.read([0])).to(self.accelerator.device)
        copies = 1 + self.recipe.noisy_share
        most = windows_per_pass(self.averaged.network, window, self._clock(training, [0]), copies)
        if most < min(self.recipe.batch_size, len(training)):
            _log.info("To fit in memory, each batch goes through %d windows at a time", most)
        return most

    @property
    def best_epoch(self) -> int:
        """The first epoch with the least validation loss, or the last if there is no validation."""
        losses = [scores.get("val_loss", -epoch) for epoch, scores in enumerate(self.history)]
        return losses.index(min(losses)) + 1 if losses else 0

    def fit(self) -> dict[str, Any]:
        """Trains until the validation loss stops falling, and leaves the best weights in place."""
        checkpoint = self.job.checkpoint
        if checkpoint and checkpoint.state:
            self._restore(*checkpoint.state)
            _log.info("Resuming after epoch %d", len(self.history))
        is_main, epochs = self.accelerator.is_main_process, self.recipe.epochs
        with tqdm(
            initial=len(self.history) * self.steps,
            total=epochs * self.steps,
            unit="batch",
            disable=not (self.job.progress and is_main),
            mininterval=1,
        ) as bar:
            for epoch in range(len(self.history) + 1, epochs + 1):
                bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
                scores = {"loss": self._train_epoch(epoch, bar), **self._validate()}
                if not all(map(math.isfinite, scores.values())):
                    raise ValueError(
                        f"the loss is not finite in epoch {epoch}; lower learning_rate"
                    )
                self.history.append(scores)
                shown = {key: value for key, value in scores.items() if key != "val_windows"}
                bar.set_postfix(shown, refresh=False)
                if epoch == self.best_epoch:
                    self.best_weights = copy.deepcopy(_learnt(self.averaged.network))
                if epoch == epochs or epoch - self.best_epoch >= self.recipe.patience:
                    break
                if checkpoint and is_main:
                    checkpoint.save_if_due(*self._state())
        _assign(self.network, self.best_weights)
        return {
            "val_accuracy": self.history[self.best_epoch - 1].get("val_accuracy"),
            "best_epoch": self.best_epoch,
            "history": self.history,
        }

    def _state(self) -> tuple[Tensors, dict[str, Any]]:
        moments = self.optimizer.state_dict()["state"]
        tensors = {
            "network": _learnt(self.network),
            "averaged": _learnt(self.averaged.network),
            "best": self.best_weights,
            **{str(number): state for number, state in moments.items()},
        }
        scaler = self.accelerator.scaler
        return tensors, {"history": self.history, "scaler": scaler and scaler.state_dict()}

    def _restore(self, tensors: Tensors, values: dict[str, Any]) -> None:
        _assign(self.network, tensors.pop("network"))
        _assign(self.averaged.network, tensors.pop("averaged"))
        self.best_weights, self.history = tensors.pop("best"), values["history"]
        moments = {int(number): state for number, state in tensors.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        if self.accelerator.scaler and values["scaler"]:
            self.accelerator.scaler.load_state_dict(values["scaler"])

    def _train_epoch(self, epoch: int, bar: Any) -> float:
        accelerator, seed = self.accelerator, self.job.seed
        rank, processes = accelerator.process_index, accelerator.num_processes
        order = np.random.default_rng([seed, epoch]).permutation(len(self.job.training))
        batches = np.array_split(order, self.steps * processes)[rank::processes]
        random = np.random.default_rng([seed, epoch, rank + 1])
        noise = torch.Generator().manual_seed(int(random.integers(2**62)))
        torch.manual_seed(int(random.integers(2**62)))
        norms = [layer for layer in self.network.modules() if isinstance(layer, _BATCH_NORMS)]
        means, latest = _learnt(self.averaged.network), _learnt(self.network)
        total = torch.zeros((), device=accelerator.device)
        for step, indices in enumerate(batches):
            progress = (epoch - 1 + step / self.steps) / self.recipe.epochs
            for group in self.optimizer.param_groups:
                group["lr"] = self.recipe.rate_at(progress)
            # Each epoch's statistics start afresh: on little data, old ones would lag far behind.
            for norm in norms:
                norm.momentum = max(1 / (step + 1), 0.1)
            total += self._accumulate_gradients(indices, random, noise)
            accelerator.clip_grad_norm_(self.weights, _MOST_GRADIENT_NORM)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self._average(means, latest, (epoch - 1) * self.steps + step)
            bar.update()
        if processes > 1:
            # Each process has gathered its own batch statistics, and all keep those of the first.
            for statistic in _batch_statistics(self.averaged).values():
                torch.distributed.broadcast(statistic, 0)
        return accelerator.reduce(total, "mean").item() / self.steps

    def _accumulate_gradients(
        self, indices: NDArray[np.int64], random: np.random.Generator, noise: torch.Generator
    ) -> Tensor:
        """Finds a batch's gradients, in as many passes as memory requires, and returns its loss."""
        training, recipe = self.job.training, self.recipe
        passes = min(-(-len(indices) // self.windows_per_pass), len(indices) // FEWEST_WINDOWS)
        parts, losses = np.array_split(indices, passes), []
        changes = (colour, recipe.colour), (stretch, recipe.stretch), (shift, recipe.shift)
        for part in parts:
            windows = torch.from_numpy(training.read(part, random if recipe.jitter else None))
            for change, amount in changes:
                windows = change(windows, amount, noise) if amount else windows
            clock = self._clock(training, part)
            # Processes may need different numbers of passes, so only the last syncs gradients.
            with nullcontext() if part is parts[-1] else self.accelerator.no_sync(self.objective):
                loss, _ = self._loss(self.objective, windows, self.targets[part], clock, noise)
                loss = loss * (len(part) / len(indices))
                self.accelerator.backward(loss)
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _clock(self, windows: Windows, indices: Any) -> Tensor | None:
        starts = windows.clock_of(indices)
        return None if starts is None else torch.from_numpy(starts).to(self.accelerator.device)

    def _loss(
        self, objective: Any, windows: Tensor, targets: Tensor, clock: Any, noise: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        device, recipe = self.accelerator.device, self.recipe
        batch = with_noisy_copies(windows, recipe.noisy_share, recipe.noise_snr, noise)
        return objective(batch.to(device), targets.to(device), clock)

    def _average(self, means: dict[str, Tensor], latest: dict[str, Tensor], steps: int) -> None:
        # The decay grows with the steps done, so that the random first weights are soon forgotten.
        decay = min(self.recipe.averaging, steps / (steps + 9))
        # One call moves all the weights. The counts of batches are integers, so they are copied.
        floats = [name for name, mean in means.items() if mean.is_floating_point()]
        move = torch.optim.swa_utils.get_ema_multi_avg_fn(decay)
        move([means[name] for name in floats], [latest[name] for name in floats], None)
        for name in means.keys() - floats:
            means[name].copy_(latest[name])

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        validation, accelerator = self.job.validation, self.accelerator
        if not len(validation):
            return {}
        all_targets = torch.from_numpy(validation.targets(self.job.labels))
        # Every epoch is validated on the same windows, with the same noise.
        noise = torch.Generator().manual_seed(self.job.seed)
        for replay in self.replays:
            replay.rewind()
        totals = torch.zeros(3, dtype=torch.float64)
        # Each process takes its own windows, and none is repeated to even out the shares.
        share = slice(accelerator.process_index, None, accelerator.num_processes)
        for indices, windows in validation.batches(validation.framing.batch_size, share):
            # Only a batch's first windows get noisy copies. Unshuffled, they would be of one class.
            order = torch.randperm(len(indices), generator=noise).numpy()
            shuffled, batch = np.array(indices)[order], torch.from_numpy(windows[order])
            targets, clock = all_targets[shuffled], self._clock(validation, shuffled)
            loss, logits = self._loss(self.averaged, batch, targets, clock, noise)
            right = (logits.argmax(1).cpu() == targets).sum().item()
            totals += torch.tensor([loss.item() * len(indices), right, len(indices)])
        loss, right, count = accelerator.reduce(totals.to(accelerator.device), "sum").tolist()
        return {"val_loss": loss / count, "val_accuracy": right / count, "val_windows": int(count)}
