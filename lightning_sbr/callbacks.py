"""Callbacks that shape training. They work with any `lightning.Trainer`."""

import math
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor


class StepDecay(Callback):
    """Multiply the learning rate by `factor` after every `every` epochs; by a list's in turn.

    The rate depends on the epoch alone, so a refit or a resumed run replays it exactly.
    """

    def __init__(self, factor: float | list[float] = 0.1, every: int = 3) -> None:
        self.factor, self.every = factor, every

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        falls, factor = trainer.current_epoch // self.every, self.factor
        scale = math.prod(factor[:falls]) if isinstance(factor, list) else factor**falls
        for optimizer in trainer.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * scale


class EarlyStopping(Callback):
    """Find the epoch with the highest validation metric, and stop once it is `patience` epochs old.

    Unlike Lightning's own, it stays stopped when resumed, and can end on the best weights.
    """

    def __init__(
        self,
        monitor: str = "val/MRR@20",
        patience: int = 3,
        min_gain: float = 0.0,
        *,
        restore_weights: bool = True,
    ) -> None:
        self.monitor, self.patience, self.min_gain = monitor, patience, min_gain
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
        epoch, score = trainer.current_epoch + 1, float(trainer.callback_metrics[self.monitor])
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
