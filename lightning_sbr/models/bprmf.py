from typing import ClassVar

import torch
from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.models.base import Model
from lightning_sbr.nn import Logits, init_uniform
from lightning_sbr.nn.pairwise import bpr
from lightning_sbr.settings import Between, NonNegative, Positive

CLICKS_PER_STEP = 1024  # their losses are summed, so each click moves as in one-by-one SGD


class BPRMF(Model):
    """BPR-MF: a factorisation of the session-by-item matrix (Rendle et al., UAI 2009).

    It learns from whole sessions and not from next clicks, so its vectors are a fitted table.

    Args:
        dim: The width of the factors.
        passes: Over all training clicks.
        rate: SGD's step for one click.
    """

    search_space: ClassVar = {"model.passes": [5, 10, 30], "model.rate": Between(0.003, 0.3)}
    vectors: Tensor  # [items, dim]

    def __init__(
        self,
        catalogue: Catalogue,
        dim: Positive = 100,
        passes: Positive = 10,
        rate: NonNegative = 0.01,
    ) -> None:
        super().__init__(catalogue)
        self.passes, self.rate = passes, rate
        self.register_buffer("vectors", torch.zeros(len(catalogue), dim))

    def fit_tables(self, train: Sessions) -> None:
        size, dim = self.vectors.shape
        sessions, items = (nn.Embedding(rows, dim, sparse=True) for rows in (len(train), size))
        factors, owners = nn.ModuleList([sessions, items]), train.rows
        init_uniform(factors, 0.05)
        optimizer = torch.optim.SGD(factors.parameters(), self.rate)
        for _ in range(self.passes):
            for clicks in torch.randperm(len(owners)).split(CLICKS_PER_STEP):
                pairs = torch.stack([train.items[clicks], torch.randint(size, clicks.shape)], dim=1)
                scores = (items(pairs) * sessions(owners[clicks])[:, None]).sum(2)  # [clicks, 2]
                optimizer.zero_grad()
                bpr(scores[:, :1], scores[:, 1:], pairs[:, :1] != pairs[:, 1:]).sum().backward()
                optimizer.step()
        self.vectors = items.weight.detach().to(self.vectors)

    def score(self, prefixes: Prefixes) -> Tensor:
        """A new session has no vector of its own, so the mean of its items stands in."""
        return Logits(prefixes.mean(self.vectors[prefixes.items]), self.vectors).dense()
