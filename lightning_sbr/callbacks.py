"""Callbacks that shape training. They work with any `lightning.Trainer`."""

import math
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_sbr.metrics import merit


class StepDecay(Callback):
    """Multiply the learning rate by `factor` after every `every` epochs; by a list's in turn.

    The rate depends on the epoch alone, so a refit or a resumed run replays it exactly.
    """

    def __init__(self, factor: float | list[float] = 0.1, every: int = 3) -> None:
        self.factor, self.every = factor, every

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        falls, factor = trainer.current_epoch // self.every, self.factor
        scale = math.prod(factor[:falls]) if isinstance(factor, list) else factor**falls
        _scale_rate(trainer, scale)


class OneCycle(Callback):
    """Raise the learning rate linearly to its set value, then lower it to 0 along a cosine.

    The cycle spans `epochs` however long the trainer runs, so a shorter refit replays its start.
    """

    def __init__(self, epochs: int, rising: float = 0.1) -> None:
        self.epochs, self.rising = epochs, rising

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        done = (
            trainer.current_epoch + (batch_idx + 0.5) / trainer.num_training_batches
        ) / self.epochs
        falling = math.cos(math.pi / 2 * (done - self.rising) / (1 - self.rising)) ** 2
        _scale_rate(trainer, done / self.rising if done < self.rising else falling)


def _scale_rate(trainer: Trainer, scale: float) -> None:
    for optimizer in trainer.optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * scale


class AverageWeights(Callback):
    """End each epoch on the mean of the weights over the last `share` of its steps.

    That removes the noise of a high learning rate as lowering it would, but needs no end to aim
    for, so validation is free to stop after any epoch.
    """

    SNAPSHOTS = 16

    def __init__(self, share: float = 0.5) -> None:
        self.share = share

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.last = int(trainer.num_training_batches) - 1
        steps = np.linspace(self.last * (1 - self.share), self.last, self.SNAPSHOTS)
        self.steps = set(steps.round().tolist())
        self.means: list[Tensor] = []

    @torch.no_grad()
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx in self.steps:
            self.means = self.means or list(map(torch.zeros_like, pl_module.parameters()))
            for mean, weights in zip(self.means, pl_module.parameters(), strict=True):
                mean.add_(weights, alpha=1 / len(self.steps))
                if batch_idx == self.last:
                    weights.copy_(mean)


class EarlyStopping(Callback):
    """Find the epoch with the highest validation metric, and stop once it is `patience` epochs old.

    Unlike Lightning's own, it stays stopped when resumed, and can end on the best weights.
    """

    def __init__(
        self,
        monitor: str | list[str] = "val/MRR@20",
        patience: int = 3,
        min_gain: float = 0.0,
        *,
        restore_weights: bool = True,
    ) -> None:
        self.monitored = [monitor] if isinstance(monitor, str) else monitor
        self.patience, self.min_gain = patience, min_gain
        self.restore_weights = restore_weights
        self.best_epoch = 0  # counted from 1
        self.best_score = -math.inf
        self.best_weights: dict[str, Tensor] | None = None
        self.stopped = False

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop = self.stopped

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if (trainer.current_epoch + 1) % (trainer.check_val_every_n_epoch or 1):
            return
        epoch, score = trainer.current_epoch + 1, merit(trainer.callback_metrics, self.monitored)
        if score > self.best_score + self.min_gain:
            self.best_epoch, self.best_score = epoch, score
            if self.restore_weights:
                weights = pl_module.state_dict().items()
                self.best_weights = {name: value.to("cpu", copy=True) for name, value in weights}
        self.stopped = epoch - self.best_epoch >= self.patience
        trainer.should_stop |= self.stopped

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best_weights is not None:
            pl_module.load_state_dict(self.best_weights)

    def state_dict(self) -> dict[str, Any]:
        names = ("best_epoch", "best_score", "best_weights", "stopped")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in self.state_dict()})


class SeedEpochs(Callback):
    """Seed torch from the epoch and the process, so that a resumed run draws the same numbers."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        sequence = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
