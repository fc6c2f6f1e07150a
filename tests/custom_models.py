"""Models as users would write them, outside the package."""

import os
import signal
from enum import Enum

import torch
import torch.nn.functional as F
from torch import nn

from lightning_sbr.models import SRGNN, Model, NeuralModel


class Constant(Model):
    """Scores everything alike, so the ranking is the order of the items."""

    def score(self, prefixes):
        return torch.zeros(len(prefixes), len(self.catalogue), device=self.device)


class Counting(NeuralModel):
    """Has a fitted table, computed item vectors, a bias and an extra loss."""

    def __init__(self, catalogue, dim: int = 8, penalty: float = 0.1):
        super().__init__(catalogue, dim)
        self.penalty, self.tables_computed = penalty, 0
        self.mix = nn.Linear(dim, dim)
        self.register_buffer("counts", torch.empty(0))

    def fit_tables(self, train):
        self.counts = train.items.bincount(minlength=len(self.catalogue)).float()

    def item_vectors(self):
        self.tables_computed += 1
        return self.mix(self.items.weight)

    def encode(self, prefixes):
        vectors = prefixes.mean(self.table.index_select(0, prefixes.items))
        self.add_loss(self.penalty * vectors.square().mean())
        return vectors

    def logits(self, prefixes):
        return super().logits(prefixes)._replace(bias=self.counts.log1p())


class Pool(Enum):
    SUM = "sum"
    MEAN = "mean"


class Typed(SRGNN):
    """Has a required argument, some that YAML has no type for, and a weight that SRGNN lacks."""

    def __init__(self, catalogue, dim: int, sizes: tuple[int, ...] = (1, 2), pool: Pool = Pool.SUM):
        super().__init__(catalogue, dim)
        self.sizes, self.pool = sizes, pool
        self.scale = nn.Parameter(torch.ones(()))

    def encode(self, prefixes):
        return self.scale * super().encode(prefixes)


class Dropping(SRGNN):
    """Has dropout, and sends itself a signal where INTERRUPT says: `SIGKILL select 2`."""

    def encode(self, prefixes):
        return F.dropout(super().encode(prefixes), 0.3, self.training)

    def on_train_batch_start(self, batch, batch_idx):
        name, *where = os.environ.get("INTERRUPT", "never").split()
        stage = "select" if self.trainer.datamodule.validate else "refit"
        if where == [stage, str(self.current_epoch)] and batch_idx == 1 and not self.global_rank:
            os.kill(os.getpid(), signal.Signals[name])


class Scripted(NeuralModel):
    """Hits a set share of 100 examples, by how many epochs it has been trained for.

    It is meant for sessions [n, 101] with n from 1 to 100.
    """

    VALIDATION, TEST = (10, 30, 20), (15, 25, 40)

    def __init__(self, catalogue):
        super().__init__(catalogue, 2)
        self.register_buffer("epochs", torch.zeros((), dtype=torch.int64))

    def on_train_epoch_start(self):
        self.epochs += 1

    def encode(self, prefixes):
        return prefixes.last(self.items(prefixes.items))

    def score(self, prefixes):
        hits = (self.TEST if self.trainer.testing else self.VALIDATION)[self.epochs - 1]
        scores = torch.zeros(len(prefixes), len(self.catalogue), device=self.device)
        scores[:, 100] = torch.where(prefixes.last(prefixes.items) < hits, 1.0, -1.0)
        return scores


class Flaky(Constant):
    """Fails with seed 1 while there is a file called `outage`."""

    def fit_tables(self, train):
        if torch.initial_seed() == 1 and os.path.exists("outage"):
            raise RuntimeError("the power went out")
