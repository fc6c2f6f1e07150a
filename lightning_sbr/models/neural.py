"""The parent of trained models: the item table, scoring, loss and optimiser, written once."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import cache
from typing import Any, ClassVar

import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.data.batches import Batch
from lightning_sbr.models.base import Model
from lightning_sbr.nn.cosine import unit
from lightning_sbr.nn.init import init_normal
from lightning_sbr.nn.learning import Criterion, make_optimizer
from lightning_sbr.nn.logits import Logits
from lightning_sbr.nn.readout import PositionReadout
from lightning_sbr.nn.repeats import RepeatBonus
from lightning_sbr.nn.table import ItemTable
from lightning_sbr.nn.touched import touched_rows
from lightning_sbr.nn.trend import log_trends
from lightning_sbr.settings import Between, LossSettings, OptimizerSettings, ScoringSettings

COSINE_START = 0.02  # lengths no longer affect scores, only how fast a step turns a vector


class NeuralModel(Model):
    """A model that says only how prefixes become vectors, in `encode`.

    It may also compute its `item_vectors`, call `add_loss`, or put a bias or bonus on its `logits`.
    """

    default_scoring: ClassVar = ScoringSettings()
    search_space: ClassVar = {
        "optimizer.lr": Between(3e-4, 1e-2),
        "loss.label_smoothing": Between(0, 0.6),
        "scoring.cosine": Between(8, 20),
        "scoring.dropout": Between(0, 0.5),
        "scoring.trend": Between(0, 1),
    }
    trends: Tensor | None  # [items]

    def __init__(self, catalogue: Catalogue, dim: int) -> None:
        super().__init__(catalogue)
        self.items = ItemTable(len(catalogue), dim)
        self.learn_with(OptimizerSettings(), LossSettings())
        self.scoring = ScoringSettings()
        self.repeat_bonus: RepeatBonus | None = None
        self.register_buffer("trends", None)
        self._extra_losses: list[Tensor] | None = None  # a list while a loss is being computed
        self._held_table: Callable[[], Tensor] | None = None
        self._step = ExitStack()

    @abstractmethod
    def encode(self, prefixes: Prefixes) -> Tensor:
        """[batch, dim] The vectors whose products with the item vectors are the scores."""

    def item_vectors(self) -> Tensor:
        """[items, dim] Computed once per training step or evaluation. Read it as `table`."""
        return self.items.whole()

    @property
    def table(self) -> Tensor:
        return (self._held_table or self._compute_table)()

    def _compute_table(self) -> Tensor:
        return unit(self.item_vectors()) if self.scoring.cosine else self.item_vectors()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        before = self._held_table
        self._held_table = before or cache(self._compute_table)
        try:
            yield
        finally:
            self._held_table = before

    def add_loss(self, loss: Tensor) -> None:
        """From `encode`: add a term to this step's loss. Make it a mean over the batch."""
        if self._extra_losses is not None:
            self._extra_losses.append(loss)

    def logits(self, prefixes: Prefixes) -> Logits:
        if self._extra_losses is not None and self.items.row_sparse:
            return Logits(self.encode(prefixes), self.items.weight, look_up=self.items.rows)
        return Logits(self.encode(prefixes), self.table)

    def _final_logits(self, prefixes: Prefixes) -> Logits:
        """The model's own, with what `scoring` asks for."""
        with self.frozen():
            logits = self.logits(prefixes)
        if self.scoring.cosine:
            logits = logits._replace(vectors=self.scoring.cosine * unit(logits.vectors))
        if self.repeat_bonus is not None:
            logits = logits._replace(bonus=self.repeat_bonus(prefixes, logits).plus(logits.bonus))
        return logits

    def score(self, prefixes: Prefixes) -> Tensor:
        logits = self._final_logits(prefixes)
        if self.trends is not None:  # training leaves them out, or it would learn to undo them
            bias = self.scoring.trend * self.trends
            logits = logits._replace(bias=bias if logits.bias is None else logits.bias + bias)
        return logits.dense()

    def prepare(self, train: Sessions) -> None:
        super().prepare(train)
        if self.trends is not None:
            self.trends = log_trends(train.items, len(self.catalogue)).to(self.trends)

    def loss(self, prefixes: Prefixes, targets: Tensor) -> Tensor:
        """The mean loss of a batch, with every added term."""
        extra: list[Tensor] = []
        self._extra_losses = extra
        try:
            with self.items.sharing_gradient():
                loss = self.criterion(self._final_logits(prefixes), targets, self.popularity)
        finally:
            self._extra_losses = None
        return sum(extra, start=loss)

    def score_with(self, scoring: ScoringSettings) -> None:
        """Choose the scoring. It adds and redraws weights, so call it before training."""
        if scoring == self.scoring:
            return
        self.scoring, items = scoring, self.items
        items.unit, items.dropout.p, items.categories = bool(scoring.cosine), scoring.dropout, None
        if scoring.cosine:
            init_normal(items, COSINE_START)
            for module in self.modules():
                if isinstance(module, PositionReadout):
                    module.start_positive()
        if scoring.categories and self.catalogue.categories is not None:
            items.add_categories(self.catalogue.categories, self.catalogue.num_categories)
        self.repeat_bonus = RepeatBonus(items.weight.shape[1]) if scoring.repeat_bonus else None
        self.trends = items.weight.new_zeros(len(self.catalogue)) if scoring.trend else None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["scoring"] = asdict(self.scoring)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.score_with(ScoringSettings(**checkpoint.get("scoring", {})))  # format 1 has none

    def learn_with(self, optimizer: OptimizerSettings, loss: LossSettings) -> None:
        """Choose the optimiser and the loss. One that samples updates only the rows it reads."""
        loss = loss.for_catalogue(len(self.catalogue))
        self.optimizer_settings, self.criterion = optimizer, Criterion(loss)
        plain_table = type(self).item_vectors is NeuralModel.item_vectors
        self._by_rows = {
            f"{name}.weight": table
            for name, table in self.named_modules()
            if isinstance(table, ItemTable) and plain_table and loss.name != "cross_entropy"
        }
        self._use_sparse_gradients(self._by_rows)

    def _use_sparse_gradients(self, tables: dict[str, ItemTable]) -> None:
        for table in self.modules():
            if isinstance(table, ItemTable):
                table.row_sparse = table in tables.values()
        self._ddp_params_and_buffers_to_ignore = list(tables)  # `touched_rows` exchanges them

    def setup(self, stage: str) -> None:
        super().setup(stage)
        only_tables = len(self._by_rows) == len(list(self.parameters()))
        if only_tables and isinstance(self.trainer.strategy, DDPStrategy):
            self._use_sparse_gradients({})  # DDP refuses a model that leaves it nothing to do

    def configure_optimizers(self) -> torch.optim.Optimizer:
        tables = [table.weight for table in self.modules() if isinstance(table, ItemTable)]
        return make_optimizer(self.optimizer_settings, list(self.parameters()), tables)

    def training_step(self, batch: Batch) -> Tensor:
        # DDP averages over processes, whose shares of a batch may differ by one example.
        share = len(batch.targets) * self.trainer.world_size / batch.global_size
        return self.loss(batch.prefixes, batch.targets) * share

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        with self._step:
            super().optimizer_step(*args, **kwargs)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Lightning calls this inside `optimizer_step`, between backward pass and clipping."""
        for table in self._by_rows.values():
            if table.weight.grad is not None:
                self._step.enter_context(touched_rows(table.weight, optimizer))

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.trainer.world_size > 1:
            for table in self._by_rows.values():
                torch.distributed.broadcast(table.weight.data, 0)  # as DDP does for all the others
