"""Ranking a test set."""

import time
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import polars as pl
import torch
from lightning import Callback, LightningModule, Trainer

from lightning_sbr.config import read_config, resolve
from lightning_sbr.data import SessionData, open_data
from lightning_sbr.data.batches import Batch
from lightning_sbr.devices import make_trainer, quiet_lightning
from lightning_sbr.display import ProgressBar
from lightning_sbr.errors import UserError
from lightning_sbr.interrupts import interruptible
from lightning_sbr.metrics import RankingMetrics
from lightning_sbr.models import Model
from lightning_sbr.runs import Run
from lightning_sbr.settings import TrainerSettings


class Evaluation(NamedTuple):
    scores: dict[str, Any]  # P@K, MRR@K and `examples`
    ranks: pl.DataFrame
    examples_per_s: float


def evaluate(
    run: str | PathLike[str],
    data: str | PathLike[str] | None = None,
    *,
    model: str | type[Model] | None = None,
    ks: list[int] | None = None,
) -> dict[str, Any]:
    """Score a saved run again, on one device. The run folder is left as it is.

    Args:
        run: The run folder.
        data: Another data set with the same items. By default, the run's own.
        model: The run's model class, if it is your own and has not been imported.
        ks: The K of P@K and MRR@K. By default, the run's own.
    """
    saved = Run.open(run)
    loaded = saved.load_model(model)
    stored = read_config(saved.config_file)
    own_data = {key: value for key, value in stored.items() if key.startswith("data.")}
    settings = resolve({"ks": ks or stored["ks"], **(own_data if data is None else {"data": data})})
    module = open_data(**settings.data)
    same_data = module.split.fingerprint == saved.results["fingerprint"]
    if data is None and not same_data:
        raise UserError(
            f"{settings.data['name']} has changed since {saved.folder} was trained. To score the "
            "run on it all the same, name it with --data."
        )
    if list(module.catalogue.ids) != list(loaded.catalogue.ids):
        raise UserError(
            f"{settings.data['name']} does not have the items that {saved.folder} was trained on. "
            "Point --data to a split with the same catalogue."
        )
    if not same_data:
        # Category numbers mean what they meant in training, whatever this data calls them.
        module.split = replace(module.split, test=loaded.catalogue.categorise(module.split.test))
    loaded.metrics = RankingMetrics(settings.ks)
    with quiet_lightning(), interruptible():
        return rank_test_set(loaded, module, TrainerSettings()).scores


def rank_test_set(model: Model, data: SessionData, settings: TrainerSettings) -> Evaluation:
    test = data.split.test
    collected = _CollectRanks(test.num_examples)
    bars = [ProgressBar("test", [])] if settings.enable_progress_bar else []
    trainer = make_trainer(settings, callbacks=[collected, *bars])
    started = time.perf_counter()
    (logged,) = trainer.test(model, datamodule=data, verbose=False)
    seconds = time.perf_counter() - started

    starts, stops = test.examples()
    columns = {
        "session": test.rows[stops],
        "length": stops - starts,
        "target": test.items[stops],
        "rank": collected.ranks,
    }
    ranks = pl.DataFrame({name: column.numpy() for name, column in columns.items()})
    ranks = ranks.with_columns(pl.col("rank").replace(model.metrics.ks[-1] + 1, None))
    scores = {name.removeprefix("test/"): round(value, 4) for name, value in logged.items()}
    examples = int(collected.ranks.count_nonzero())
    return Evaluation(scores | {"examples": examples}, ranks, examples / seconds)


class _CollectRanks(Callback):
    """Every example's rank, in the order of `Sessions.examples()`, from all processes."""

    def __init__(self, examples: int) -> None:
        self.ranks = torch.zeros(examples, dtype=torch.int64)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.ranks = self.ranks.to(pl_module.device)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Batch,
        *_: Any,
        **__: Any,
    ) -> None:
        self.ranks[batch.examples] = outputs

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.ranks = trainer.strategy.reduce(self.ranks, reduce_op="sum").cpu()
