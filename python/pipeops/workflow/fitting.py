"""The training loop, on Hugging Face Accelerate."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pipeops.data.augmentation import colour, stretch
from pipeops.data.windows import Windows
from pipeops.models import Network, Recipe
from pipeops.workflow.objective import Objective, class_weights, with_noisy_copies

_BATCH_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d)


@contextmanager
def accelerated(device: str | None, mixed_precision: str | None) -> Iterator[Any]:
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState, is_initialized

    ours = not is_initialized()
    try:
        on_cpu = device == "cpu" or not torch.cuda.is_available()
        yield Accelerator(cpu=on_cpu, mixed_precision=mixed_precision)
    finally:
        # Accelerate's state is global, and would refuse a later run with other settings.
        if ours:
            AcceleratorState._reset_state(reset_partial_state=True)


def learning_rate(recipe: Recipe, progress: float) -> float:
    """A linear warm-up, then half a cosine, for ``progress`` from 0 to 1."""
    if progress < recipe.warmup:
        return recipe.learning_rate * (0.05 + 0.95 * progress / recipe.warmup)
    remaining = (1 + math.cos(math.pi * (progress - recipe.warmup) / (1 - recipe.warmup))) / 2
    final = min(recipe.final_learning_rate, recipe.learning_rate)
    return final + (recipe.learning_rate - final) * remaining


class Trainer:
    def __init__(
        self,
        accelerator: Any,
        network: Network,
        recipe: Recipe,
        labels: Sequence[str],
        training: Windows,
        validation: Windows,
        seed: int,
    ):
        self.accelerator, self.network, self.recipe, self.seed = accelerator, network, recipe, seed
        self.training, self.validation = training, validation
        numbers = {label: number for number, label in enumerate(labels)}
        self.targets, self.validation_targets = (
            torch.tensor([numbers[label] for label in windows.labels])
            for windows in (training, validation)
        )
        weights = (
            class_weights(self.targets, len(labels))
            if recipe.class_weights
            else torch.ones(len(labels))
        )
        objective = Objective(network, recipe, weights).to(accelerator.device)
        # What is validated and kept: a moving average of the weights.
        self.averaged = copy.deepcopy(objective).eval()
        optimizer = torch.optim.AdamW(
            objective.parameters(), weight_decay=recipe.weight_decay, fused=True
        )
        self.objective, self.optimizer = accelerator.prepare(objective, optimizer)
        processes = accelerator.num_processes
        if len(training) < 2 * processes:
            raise ValueError(
                f"{len(training)} windows are too few for {processes} processes; use fewer"
            )
        # Batches are nearly equal, since batch normalisation cannot learn from a last one of 1.
        self.steps = max(len(training) // (recipe.batch_size * processes), 1)

    def fit(self, progress: bool) -> dict[str, Any]:
        """Trains until the validation loss stops falling, and leaves the best weights in place."""
        history: list[dict[str, float]] = []
        best_loss, best_epoch, best_weights = math.inf, 0, {}
        shown = progress and self.accelerator.is_main_process
        with tqdm(
            total=self.recipe.epochs * self.steps, unit="batch", disable=not shown, mininterval=1
        ) as bar:
            for epoch in range(1, self.recipe.epochs + 1):
                bar.set_description(f"epoch {epoch}/{self.recipe.epochs}", refresh=False)
                scores = {"loss": self._train_epoch(epoch, bar), **self._validate()}
                if not all(map(math.isfinite, scores.values())):
                    raise ValueError(
                        f"the loss is not finite in epoch {epoch}; lower learning_rate"
                    )
                history.append(scores)
                bar.set_postfix(scores, refresh=False)
                loss = scores.get("val_loss", -epoch)
                if loss < best_loss:
                    best_loss, best_epoch = loss, epoch
                    best_weights = copy.deepcopy(self.averaged.network.state_dict())
                elif epoch - best_epoch >= self.recipe.patience:
                    break
        self.network.load_state_dict(best_weights)
        return {"best_epoch": best_epoch, "history": history}

    def _train_epoch(self, epoch: int, bar: Any) -> float:
        from accelerate.utils import broadcast

        accelerator = self.accelerator
        rank, processes = accelerator.process_index, accelerator.num_processes
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.training))
        random = np.random.default_rng([self.seed, epoch, rank + 1])
        noise = torch.Generator().manual_seed(int(random.integers(2**62)))
        torch.manual_seed(int(random.integers(2**62)))
        norms = [each for each in self.network.modules() if isinstance(each, _BATCH_NORMS)]
        total = torch.zeros((), device=accelerator.device)
        for step, indices in enumerate(
            np.array_split(order, self.steps * processes)[rank::processes]
        ):
            for group in self.optimizer.param_groups:
                group["lr"] = learning_rate(
                    self.recipe, (epoch - 1 + step / self.steps) / self.recipe.epochs
                )
            # Each epoch's statistics start afresh: on little data, old ones would lag far behind.
            for norm in norms:
                norm.momentum = max(1 / (step + 1), 0.1)
            windows = self.training.read(indices.tolist(), random if self.recipe.jitter else None)
            batch = self._augmented(torch.from_numpy(windows), noise)
            loss, _ = self._loss(self.objective, batch, self.targets[indices], noise)
            accelerator.backward(loss)
            accelerator.clip_grad_norm_(self.objective.parameters(), 5.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self._average((epoch - 1) * self.steps + step)
            total += loss.detach()
            bar.update()
        if processes > 1:  # each has its own normalisation statistics
            broadcast(list(self.averaged.buffers()))
        return accelerator.reduce(total, "mean").item() / self.steps

    def _loss(
        self, objective: Any, windows: Tensor, targets: Tensor, noise: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        batch = with_noisy_copies(windows, self.recipe, noise)
        return objective(batch.to(self.accelerator.device), targets.to(self.accelerator.device))

    def _augmented(self, windows: Tensor, noise: torch.Generator) -> Tensor:
        for change, amount in ((colour, self.recipe.colour), (stretch, self.recipe.stretch)):
            windows = change(windows, amount, noise) if amount else windows
        return windows

    @torch.no_grad()
    def _average(self, steps_done: int) -> None:
        # The memory grows with the run, so that the first weights are soon forgotten.
        memory = min(self.recipe.averaging, steps_done / (steps_done + 9))
        pairs = zip(
            self.averaged.network.state_dict().values(),
            self.network.state_dict().values(),
            strict=True,
        )
        for mean, latest in pairs:
            mean.lerp_(latest, 1 - memory) if mean.is_floating_point() else mean.copy_(latest)

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        if not len(self.validation):
            return {}
        noise = torch.Generator().manual_seed(self.seed)
        totals = torch.zeros(2, device=self.accelerator.device)
        share = slice(self.accelerator.process_index, None, self.accelerator.num_processes)
        for indices, windows in self.validation.batches(share):
            # The noisy copies are of a batch's first windows, which would all be of one class.
            order = torch.randperm(len(indices), generator=noise)
            targets = self.validation_targets[list(indices)][order]
            loss, logits = self._loss(
                self.averaged, torch.from_numpy(windows)[order], targets, noise
            )
            totals[0] += loss * len(indices)
            totals[1] += (logits.argmax(1).cpu() == targets).sum().item()
        loss, accuracy = (self.accelerator.reduce(totals, "sum") / len(self.validation)).tolist()
        return {"val_loss": loss, "val_accuracy": accuracy}
