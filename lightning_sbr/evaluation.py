"""Ranking a test set."""

import re
import time
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import polars as pl
import torch
from lightning import Callback, LightningModule, Trainer

from lightning_sbr.bars import ProgressBar
from lightning_sbr.config import combine, resolve
from lightning_sbr.data import SessionData, open_data
from lightning_sbr.data.batches import Batch
from lightning_sbr.data.logs.tables import Frame
from lightning_sbr.devices import make_trainer, quiet_lightning
from lightning_sbr.display import note, show_reading
from lightning_sbr.errors import UserError
from lightning_sbr.interrupts import interruptible
from lightning_sbr.metrics import RankingMetrics
from lightning_sbr.models import Model
from lightning_sbr.nn.ranking import UNRANKED, ranks_in
from lightning_sbr.runs import Run
from lightning_sbr.settings import TrainerSettings


class Evaluation(NamedTuple):
    scores: dict[str, Any]  # P@K, MRR@K and `examples`
    ranks: pl.DataFrame
    coverage: float  # percent of the catalogue that is in some example's top K, at the largest K
    examples_per_s: float


def evaluate(
    run: str | PathLike[str],
    data: str | PathLike[str] | Frame | dict[str, Any] | None = None,
    *,
    model: str | type[Model] | None = None,
    ks: list[int] | None = None,
    arguments: Sequence[str] = (),
) -> dict[str, Any]:
    """Score a saved run again, on one device. The run folder is left as it is.

    Args:
        run: The run folder.
        data: A log of newer clicks, all of which is scored, or a split with the same items. By
            default, the run's own test set.
        model: The run's model class, if it is your own and has not been imported.
        ks: The K of P@K and MRR@K. By default, the run's own.
        arguments: Options of the data, in the command line's spelling.
    """
    saved = Run.open(run)
    loaded, results = saved.load_model(model), saved.results
    if stray := [word for word in arguments if re.match(r"--(?!data\.)", word)]:
        raise UserError(f"There is no option {stray[0]} for evaluating.")
    stored = combine(saved.config_file, {"data": data, **({"ks": ks} if ks else {})})
    settings = resolve(
        {k: v for k, v in stored.items() if k.startswith(("data.", "ks"))}, arguments
    )
    module = open_data(**settings.data)
    if not _is_trained_on(module, results["fingerprint"], named=data is not None):
        if data is None and arguments:
            raise UserError("Options of the data need --data: they do not apply to the run's own.")
        if data is None:
            raise UserError(
                f"{settings.data['name']} has changed since {saved.folder} was trained. To score "
                "the run on it all the same, name it with --data."
            )
        module.split = module.to_score(loaded.catalogue)
        show_reading(module.split.facts.get("columns"), module.split.steps)
        if module.split.facts.get("begins", "~") < (results.get("trained_until") or ""):
            note(
                f"These clicks begin before the training data ends, {results['trained_until']}. "
                "Any that the run was trained on will flatter it."
            )
    if not module.split.tested:
        raise UserError(f"{saved.folder} has no test set. Name newer clicks with --data.")
    loaded.metrics = RankingMetrics(settings.ks)
    with quiet_lightning(), interruptible():
        return rank_test_set(loaded, module, TrainerSettings()).scores


def _is_trained_on(data: SessionData, fingerprint: str, *, named: bool) -> bool:
    try:
        return data.split.fingerprint == fingerprint
    except UserError:
        if named:  # newer clicks need not be fit to train on
            return False
        raise


def rank_test_set(model: Model, data: SessionData, settings: TrainerSettings) -> Evaluation:
    test = data.split.test
    collected = _CollectRanks(test.num_examples, len(data.catalogue))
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
        "repeat": test.repeats()[stops],
        "popularity": model.popularity.cpu()[test.items[stops]],
        "rank": collected.ranks,
    }
    ranks = pl.DataFrame({name: column.numpy() for name, column in columns.items()})
    ranks = ranks.with_columns(pl.col("rank").replace(UNRANKED, None))
    scores = {name.removeprefix("test/"): round(value, 4) for name, value in logged.items()}
    examples = int(collected.ranks.count_nonzero())
    coverage = round(100 * int(collected.shown.count_nonzero()) / len(collected.shown), 4)
    scores["examples"] = examples
    if data.split.unscored_targets:
        scores["unscored_targets"] = data.split.unscored_targets
    return Evaluation(scores, ranks, coverage, examples / seconds)


class _CollectRanks(Callback):
    """Every example's rank, in the order of `Sessions.examples()`, and the items ever shown."""

    def __init__(self, examples: int, items: int) -> None:
        self.ranks = torch.zeros(examples, dtype=torch.int64)
        self.shown = torch.zeros(items, dtype=torch.int64)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.ranks, self.shown = self.ranks.to(pl_module.device), self.shown.to(pl_module.device)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Batch,
        *_: Any,
        **__: Any,
    ) -> None:
        self.ranks[batch.examples] = ranks_in(outputs, batch.targets)
        self.shown.index_fill_(0, outputs.flatten(), 1)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.ranks = trainer.strategy.reduce(self.ranks, reduce_op="sum").cpu()
        self.shown = trainer.strategy.reduce(self.shown, reduce_op="sum")
