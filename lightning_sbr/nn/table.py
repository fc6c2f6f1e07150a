"""The item table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_sbr.nn.cosine import unit


class ItemTable(nn.Module):
    """A vector per item, which the encoder looks up and the output layer multiplies whole."""

    item_categories: Tensor  # [items]

    def __init__(self, items: int, dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(items, dim) * dim**-0.5)
        self.dropout = nn.Dropout(0.0)
        self.categories: nn.Embedding | None = None
        self.unit = False  # look-ups have length 1
        self.row_sparse = False  # the gradient of `weight` holds only the rows that were read
        self._forks: tuple[Tensor, Tensor] | None = None

    def add_categories(self, categories: Tensor, count: int) -> None:
        """Make each vector the sum of the item's own and its category's, which starts at zero."""
        self.register_buffer("item_categories", categories, persistent=False)
        self.categories = nn.Embedding(count, self.weight.shape[1])
        nn.init.zeros_(self.categories.weight)

    def forward(self, items: Tensor) -> Tensor:
        """The vectors of clicked items, as an encoder reads them."""
        return self.dropout(self.rows(items))

    def rows(self, items: Tensor) -> Tensor:
        weight = self._forks[1] if self._forks else self.weight
        rows = F.embedding(items, weight, sparse=self.row_sparse or bool(self._forks))
        if self.categories is not None:
            rows = rows + self.categories(self.item_categories[items])
        return unit(rows) if self.unit else rows

    def whole(self) -> Tensor:
        """[items, dim] All vectors, at their own lengths."""
        weight = self._forks[0] if self._forks else self.weight
        return weight if self.categories is None else weight + self.categories(self.item_categories)

    @contextmanager
    def sharing_gradient(self) -> Iterator[None]:
        """Within the block, the gradient of `whole` takes in that of the look-ups in place.

        Autograd alone would fill and add a second whole table per look-up, a tenth of a step.
        """
        self._forks = None if self.row_sparse else _Fork.apply(self.weight)
        try:
            yield
        finally:
            self._forks = None


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        return weight.view_as(weight), weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, d_whole: Tensor | None, d_rows: Tensor | None) -> Tensor | None:
        if d_whole is None or d_rows is None:
            return d_whole if d_rows is None else d_rows.to_dense()
        # A gradient that autograd has broadcast shares its cells, and cannot be added to.
        return d_whole.contiguous().index_add_(0, d_rows._indices()[0], d_rows._values())
