"""The scores of a batch against the whole catalogue, before anyone has paid to compute them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Bonus(NamedTuple):
    """Additions to single scores."""

    rows: Tensor  # [additions]
    items: Tensor  # [additions]
    values: Tensor  # [additions]

    def plus(self, other: "Bonus | None") -> "Bonus":
        return self if other is None else Bonus(*map(torch.cat, zip(self, other, strict=True)))


class Logits(NamedTuple):
    """`vectors @ table.T + bias + bonus` in factors, so that a loss need not build the matrix."""

    vectors: Tensor  # [batch, dim]
    table: Tensor  # [items, dim]
    bias: Tensor | None = None  # [items]
    bonus: Bonus | None = None
    look_up: Callable[[Tensor], Tensor] | None = None  # stands in for `table` in a sampled loss

    def by_item(self, out: Tensor | None = None) -> Tensor:
        """[items, batch] CPU libraries multiply up to 1.6 times as fast this way round."""
        scores = torch.mm(self.table, self.vectors.T, out=out)
        if self.bias is not None:
            scores += self.bias[:, None]
        if self.bonus is not None:
            rows, items, values = self.bonus
            scores.view(-1).index_add_(0, items * len(self.vectors) + rows, values.to(scores.dtype))
        return scores

    def dense(self) -> Tensor:
        """[batch, items]"""
        return self.by_item().T

    def rows(self, items: Tensor) -> Tensor:
        """[len(items), dim] Some rows of the table."""
        return self.look_up(items) if self.look_up else self.table.index_select(0, items)

    def at(self, own: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's score of its `own` item, [batch, 1], and of the `shared` ones, [batch, n]."""
        items, sizes = torch.cat([own, shared]), [len(own), len(shared)]
        own_rows, shared_rows = self.rows(items).split(sizes)
        first, rest = (self.vectors * own_rows).sum(1), self.vectors @ shared_rows.T
        if self.bias is not None:
            own_bias, shared_bias = self.bias.index_select(0, items).split(sizes)
            first, rest = first + own_bias, rest + shared_bias
        if self.bonus is not None:
            rows, bonused, values = self.bonus
            first = first.index_add(0, rows, values * (bonused == own[rows]))
            rest = rest.index_add(0, rows, values[:, None] * (bonused[:, None] == shared))
        return first[:, None], rest
