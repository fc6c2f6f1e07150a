"""The scores of a batch against the whole catalogue, before anyone has paid to compute them."""

from typing import NamedTuple

import torch
from torch import Tensor


class Bonus(NamedTuple):
    """Additions to single scores."""

    rows: Tensor  # [additions]
    items: Tensor  # [additions]
    values: Tensor  # [additions]


class Logits(NamedTuple):
    """`vectors @ table.T + bias + bonus` in factors, so that a loss need not build the matrix."""

    vectors: Tensor  # [batch, dim]
    table: Tensor  # [items, dim]
    bias: Tensor | None = None  # [items]
    bonus: Bonus | None = None

    def by_item(self, out: Tensor | None = None) -> Tensor:
        """[items, batch] CPU libraries multiply up to 1.6 times as fast this way round."""
        scores = torch.mm(self.table, self.vectors.T, out=out)
        if self.bias is not None:
            scores += self.bias[:, None]
        if self.bonus is not None:
            rows, items, values = self.bonus
            scores.index_put_((items, rows), values.to(scores.dtype), accumulate=True)
        return scores

    def dense(self) -> Tensor:
        """[batch, items]"""
        return self.by_item().T
