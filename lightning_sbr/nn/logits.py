"""The scores of a batch against the whole catalogue, before anyone has paid to compute them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

CONVOLVE_FROM = 16  # rows; fewer do not repay the setting up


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
        if out is None and self.table.is_cpu and len(self.vectors) >= CONVOLVE_FROM:
            scores = _convolved(self.table, self.vectors)
        else:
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

    def mean(self) -> Tensor:
        """`dense().mean()`"""
        mean = self.vectors.mean(0) @ self.table.mean(0)
        if self.bias is not None:
            mean = mean + self.bias.mean()
        if self.bonus is not None:
            mean = mean + self.bonus.values.sum() / (len(self.vectors) * len(self.table))
        return mean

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


def _convolved(table: Tensor, vectors: Tensor) -> Tensor:
    """`table @ vectors.T` as a convolution, which torch gives to oneDNN instead of MKL.

    On AMD processors with AVX-512 that is over twice as fast. The dilation changes no result, but
    without it a single thread would be sent back to MKL.
    """
    image = table[None, :, None].permute(0, 3, 1, 2)  # [1, dim, items, 1], channels last
    return F.conv2d(image, vectors[:, :, None, None], dilation=2)[0, :, :, 0].T.contiguous()
