"""Progress bars."""

import time
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch import callbacks
from rich import progress
from rich.console import Console

from lightning_sbr.curves import Row
from lightning_sbr.data.batches import Batch
from lightning_sbr.display import note


class ProgressBar(callbacks.ProgressBar):
    """A bar with the rate in examples and the time left, and a lasting line per row of `curves`."""

    def __init__(self, stage: str, curves: list[Row]) -> None:
        super().__init__()
        self.stage, self.curves = stage, curves
        self.enabled = True
        self.bar: progress.Progress | None = None

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(f"{self.stage} epoch {trainer.current_epoch + 1}", self.total_train_batches)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start("validation", self.total_val_batches)

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start("test", sum(trainer.num_test_batches))

    def on_train_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Batch,
        *_: Any,
        **__: Any,
    ) -> None:
        if self.bar is not None:
            self.examples += batch.global_size
            rate = self.examples / (time.perf_counter() - self.started)
            self.bar.update(self.task, advance=1, rate=rate)

    on_validation_batch_end = on_test_batch_end = on_train_batch_end

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop()
        if self.enabled:
            row = self.curves[-1]
            scores = [f"{name[4:]} {row[name]:.2f}" for name in row if name.startswith("val/")]
            epoch, loss = f"{self.stage} epoch {row['epoch']:2}", f"loss {row['loss']:.3f}"
            note("  ".join([epoch, loss, *scores, f"{row['examples_per_s']:,.0f} examples/s"]))

    def _start(self, label: str, steps: float) -> None:
        self._stop()
        console = Console(stderr=True)
        if self.enabled and console.is_terminal:
            self.bar = progress.Progress(
                "{task.description}",
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                "{task.fields[rate]:,.0f} examples/s",
                progress.TimeRemainingColumn(),
                "left",
                console=console,
                transient=True,
                refresh_per_second=2,
            )
            self.task = self.bar.add_task(label, total=steps, rate=0)
            self.examples, self.started = 0, time.perf_counter()
            self.bar.start()

    def _stop(self, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.stop()
            self.bar = None

    on_validation_end = on_test_end = on_exception = _stop
