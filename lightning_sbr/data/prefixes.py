"""A batch of prefixes: what every model reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import torch
from torch import Tensor

from lightning_sbr.data.graph import SessionGraph
from lightning_sbr.data.ragged import max_by, softmax_by, sum_by

# A prefix keeps its newest clicks up to this many, so that a robot's session costs linear time.
MAX_CLICKS = 200

Pooling = Literal["sum", "mean", "max", "min"]


@dataclass
class Prefixes:
    """The clicks so far of several visitors, end to end, oldest first and without padding.

    The pooling methods take a value per click, [clicks, ...], and give one per prefix,
    [batch, ...].

    >>> prefixes = Prefixes(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 1]), torch.tensor([2, 1]))
    >>> prefixes.sum(prefixes.items).tolist(), prefixes.last(prefixes.items).tolist()
    ([6, 7], [2, 7])
    >>> prefixes.positions.tolist(), prefixes.ages.tolist()
    ([0, 1, 0], [1, 0, 0])
    """

    items: Tensor  # [clicks]
    rows: Tensor  # [clicks] the prefix that each click belongs to
    lengths: Tensor  # [batch] from 1 to MAX_CLICKS
    categories: Tensor | None = None  # [clicks]

    def __len__(self) -> int:
        return len(self.lengths)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move to a device. Lightning calls this on every batch."""
        items, rows, lengths = (
            part.to(*args, **kwargs) for part in (self.items, self.rows, self.lengths)
        )
        categories = None if self.categories is None else self.categories.to(*args, **kwargs)
        return type(self)(items, rows, lengths, categories)

    def followed_by(self, items: Tensor) -> Self:
        """Each prefix with one more click, and without categories."""
        kept = self.ages < MAX_CLICKS - 1
        rows = torch.cat([self.rows[kept], torch.arange(len(self), device=items.device)])
        rows, order = rows.sort(stable=True)
        lengths = (self.lengths + 1).clamp(max=MAX_CLICKS)
        return type(self)(torch.cat([self.items[kept], items])[order], rows, lengths)

    @cached_property
    def last_clicks(self) -> Tensor:
        """[batch] Where each prefix's newest click lies."""
        return self.lengths.cumsum(0) - 1

    @cached_property
    def ages(self) -> Tensor:
        """[clicks] Reversed positions: 0 for the newest click of each prefix."""
        return self.spread(self.last_clicks) - torch.arange(len(self.rows), device=self.rows.device)

    @cached_property
    def positions(self) -> Tensor:
        """[clicks] 0 for the oldest click of each prefix."""
        return self.spread(self.lengths) - 1 - self.ages

    @cached_property
    def graph(self) -> SessionGraph:
        """The graph over each prefix's items."""
        return SessionGraph.build(self.items, self.rows)

    @cached_property
    def category_graph(self) -> SessionGraph:
        """The graph over each prefix's categories."""
        if self.categories is None:
            raise ValueError("These prefixes have no categories.")
        return SessionGraph.build(self.categories, self.rows)

    def last(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.last_clicks)

    def sum(self, values: Tensor) -> Tensor:
        return sum_by(values, self.rows, len(self))

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.lengths.view(-1, *[1] * (values.dim() - 1))

    def max(self, values: Tensor) -> Tensor:
        return max_by(values, self.rows, len(self))

    def min(self, values: Tensor) -> Tensor:
        return -self.max(-values)

    def pool(self, values: Tensor, how: Pooling) -> Tensor:
        return {"sum": self.sum, "mean": self.mean, "max": self.max, "min": self.min}[how](values)

    def softmax(self, logits: Tensor) -> Tensor:
        """Normalise over the clicks of each prefix: [clicks, ...] -> [clicks, ...]."""
        return softmax_by(logits, self.rows, len(self))

    def spread(self, values: Tensor) -> Tensor:
        """Give each click its prefix's value: [batch, ...] -> [clicks, ...]."""
        return values.index_select(0, self.rows)
