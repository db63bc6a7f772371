"""The training loop, on Hugging Face Accelerate."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from pipeops.data.augmentation import colour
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
    return (
        recipe.final_learning_rate + (recipe.learning_rate - recipe.final_learning_rate) * remaining
    )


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
                    best_weights = {
                        name: each.clone() for name, each in self.network.state_dict().items()
                    }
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
        self.objective.train()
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
            loss, _ = self._loss(windows, self.targets[indices], noise)
            accelerator.backward(loss)
            accelerator.clip_grad_norm_(self.objective.parameters(), 5.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            total += loss.detach()
            bar.update()
        if processes > 1:  # each has its own normalisation statistics from the last batch
            broadcast(list(self.network.buffers()))
        return accelerator.reduce(total, "mean").item() / self.steps

    def _loss(
        self, windows: Any, targets: torch.Tensor, noise: torch.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        objective = (
            self.objective
            if self.objective.training
            else self.accelerator.unwrap_model(self.objective)
        )
        batch = torch.from_numpy(windows)
        if self.objective.training and self.recipe.colour:
            batch = colour(batch, self.recipe.colour, noise)
        batch = with_noisy_copies(batch, self.recipe, noise)
        return objective(batch.to(self.accelerator.device), targets.to(self.accelerator.device))

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        if not len(self.validation):
            return {}
        self.objective.eval()
        noise = torch.Generator().manual_seed(self.seed)
        totals = torch.zeros(2, device=self.accelerator.device)
        share = slice(self.accelerator.process_index, None, self.accelerator.num_processes)
        for indices, windows in self.validation.batches(share):
            # The noisy copies are of a batch's first windows, which would all be of one class.
            order = torch.randperm(len(indices), generator=noise)
            targets = self.validation_targets[list(indices)][order]
            loss, logits = self._loss(windows[order.numpy()], targets, noise)
            totals[0] += loss * len(indices)
            totals[1] += (logits.argmax(1).cpu() == targets).sum().item()
        loss, accuracy = (self.accelerator.reduce(totals, "sum") / len(self.validation)).tolist()
        return {"val_loss": loss, "val_accuracy": accuracy}
