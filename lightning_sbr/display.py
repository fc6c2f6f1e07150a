"""What the terminal shows. Users' text goes through `Text`, so that it is never read as markup."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch import callbacks
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lightning_sbr.curves import Row
from lightning_sbr.data import SessionData
from lightning_sbr.data.batches import Batch


def note(message: str) -> None:
    """Tell the user, on standard error: standard output is for results."""
    Console(stderr=True).print(Text(message), soft_wrap=True)


def show_table(
    header: Iterable[str], rows: Iterable[Iterable[Any]], *, numbers: bool = True
) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for place, name in enumerate(header):
        table.add_column(
            Text(name), justify="right" if place and numbers else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_spell(cell)) for cell in row))
    Console().print(table)


def show_data(name: str, data: SessionData) -> None:
    """What each step dropped, then the counts beside the papers'."""
    if data.split.steps:
        show_table(["dropped", "clicks", "sessions"], data.split.steps)
    counts, published = data.split.summary(), data.published_counts
    rows = ((key.replace("_", " "), value, published.get(key, "")) for key, value in counts.items())
    show_table([name, "", "published" if published else ""], rows)
    if any(counts[key] != value for key, value in published.items()):
        note("The counts differ from the published ones, so scores cannot be compared with theirs.")


def show_scores(title: str, parts: Mapping[str, Mapping[str, Any]]) -> None:
    names = list(next(iter(parts.values())))
    show_table([title, *names], ([part, *map(scores.get, names)] for part, scores in parts.items()))
    Console().print("Scores are in percent. P@K is the hit rate.", highlight=False)


def show_results(results: Mapping[str, Any], folder: Path) -> None:
    """The closing table of a run."""
    if parts := {part: results[part] for part in ("validation", "test") if results[part]}:
        data = Path(results["data"]).name + (" (generated)" if results["data"] == "demo" else "")
        show_scores(f"{results['model']} on {data}", parts)
    facts = [f"{results['seconds']:,.0f} s"]
    if results["epochs"]:
        facts += [
            f"{results['epochs']} epochs",
            f"{results['train_examples_per_s']:,.0f} examples/s",
        ]
    Console().print(Text(f"{', '.join(facts)}. The run is in {folder}"), soft_wrap=True)


def _spell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
    return str(value)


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
