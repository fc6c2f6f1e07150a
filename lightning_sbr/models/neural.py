"""The parent of trained models: the item table, scoring, loss and optimiser, written once."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.data.batches import Batch
from lightning_sbr.models.base import Model
from lightning_sbr.nn.learning import Criterion, make_optimizer
from lightning_sbr.nn.logits import Logits
from lightning_sbr.nn.table import ItemTable
from lightning_sbr.settings import LossSettings, OptimizerSettings


class NeuralModel(Model):
    """A model that says only how prefixes become vectors, in `encode`.

    It may also compute its `item_vectors`, call `add_loss`, or put a bias or bonus on its `logits`.
    """

    def __init__(self, catalogue: Catalogue, dim: int) -> None:
        super().__init__(catalogue)
        self.items = ItemTable(len(catalogue), dim)
        self.learn_with(OptimizerSettings(), LossSettings())
        self._extra_losses: list[Tensor] | None = None
        self._held_tables: list[Tensor] = []
        self._evaluation = ExitStack()

    @abstractmethod
    def encode(self, prefixes: Prefixes) -> Tensor:
        """[batch, dim] The vectors whose products with the item vectors are the scores."""

    def item_vectors(self) -> Tensor:
        """[items, dim] Computed once per training step or evaluation. Read it as `table`."""
        return self.items.weight

    @property
    def table(self) -> Tensor:
        return self._held_tables[-1] if self._held_tables else self.item_vectors()

    def add_loss(self, loss: Tensor) -> None:
        """From `encode`: add a term to this step's loss. Make it a mean over the batch."""
        if self._extra_losses is not None:
            self._extra_losses.append(loss)

    def logits(self, prefixes: Prefixes) -> Logits:
        return Logits(self.encode(prefixes), self.table)

    def score(self, prefixes: Prefixes) -> Tensor:
        with self.holding_table():
            return self.logits(prefixes).dense()

    def loss(self, prefixes: Prefixes, targets: Tensor) -> Tensor:
        """The mean loss of a batch, with every added term."""
        self._extra_losses = []
        with self.items.sharing_gradient() as weight, self.holding_table():
            logits = self.logits(prefixes)
        if logits.table is self.items.weight:
            logits = logits._replace(table=weight)
        extra, self._extra_losses = self._extra_losses, None
        return sum(extra, start=self.criterion(logits, targets, self.popularity))

    @contextmanager
    def holding_table(self) -> Iterator[None]:
        """Compute `table` once for a block in which the weights do not change."""
        self._held_tables.append(self.table)
        try:
            yield
        finally:
            self._held_tables.pop()

    def learn_with(self, optimizer: OptimizerSettings, loss: LossSettings) -> None:
        self.optimizer_settings, self.criterion = optimizer, Criterion(loss)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimizer(self.optimizer_settings, list(self.parameters()))

    def training_step(self, batch: Batch) -> Tensor:
        # DDP averages over processes, whose shares of a batch may differ by one example.
        share = len(batch.targets) * self.trainer.world_size / batch.global_size
        return self.loss(batch.prefixes, batch.targets) * share

    def on_validation_epoch_start(self) -> None:
        self._evaluation.enter_context(self.holding_table())

    def on_validation_end(self) -> None:
        self._evaluation.close()

    def on_train_start(self) -> None:
        self._evaluation.close()  # an interrupted evaluation may have left its table behind

    on_test_epoch_start = on_validation_epoch_start
    on_test_end = on_validation_end
