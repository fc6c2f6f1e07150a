"""Measuring each epoch: its loss, rate and validation scores."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_sbr.data.batches import Batch
from lightning_sbr.errors import UserError

REPORT_EVERY = 100  # steps; reading the loss makes a GPU wait, so it is not done on each

Row = dict[str, Any]


class Curves(Callback):
    """Append a row per epoch to `rows`, and end the run as soon as the loss is not finite."""

    def __init__(self, stage: str, rows: list[Row], report: Callable[[Row], None]) -> None:
        self.stage, self.rows, self.report = stage, rows, report

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.examples, self.loss_sum = 0, 0.0
        self.unread_examples = 0
        self.unread_loss: Tensor = torch.zeros((), device=pl_module.device)
        self.started = time.perf_counter()

    def on_train_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
    ) -> None:
        self.unread_loss.add_(outputs["loss"], alpha=batch.global_size)
        self.unread_examples += batch.global_size
        if (batch_idx + 1) % REPORT_EVERY == 0 or batch_idx + 1 == trainer.num_training_batches:
            self._read_loss(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not all(weights.isfinite().all() for weights in pl_module.parameters()):
            raise self._diverged(trainer, "weights")
        metrics = trainer.callback_metrics
        row = {
            "stage": self.stage,
            "epoch": trainer.current_epoch + 1,
            "lr": trainer.optimizers[0].param_groups[0]["lr"],
            "loss": self.loss_sum / self.examples,
            "examples": self.examples,
            "seconds": self.seconds,
            "examples_per_s": self.examples / self.seconds,
            **{name: round(float(value), 4) for name, value in metrics.items()},
        }
        self.rows.append(row)
        self.report(row)

    def _read_loss(self, trainer: Trainer) -> None:
        total = float(trainer.strategy.reduce(self.unread_loss, reduce_op="mean"))
        if not math.isfinite(total):
            raise self._diverged(trainer, "loss")
        mean = total / self.unread_examples
        self.report({"stage": self.stage, "step": trainer.global_step, "step_loss": mean})
        self.examples += self.unread_examples
        self.loss_sum += total
        self.unread_examples = 0
        self.unread_loss.zero_()
        self.seconds = time.perf_counter() - self.started  # training alone, without validation

    def _diverged(self, trainer: Trainer, what: str) -> UserError:
        return UserError(
            f"The {what} became NaN or infinite in epoch {trainer.current_epoch + 1}, so training "
            "was stopped. Start a new run with a lower --optimizer.lr, or with "
            "--trainer.gradient_clip_val 5."
        )
