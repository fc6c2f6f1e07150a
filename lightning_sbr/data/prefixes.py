"""A batch of prefixes: what every model reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import torch
from torch import Tensor

from lightning_sbr.data.graph import SessionGraph
from lightning_sbr.data.hosted import Hosted, on_host
from lightning_sbr.data.ragged import max_by, offsets_of, ranges, softmax_by, sum_by

# A prefix keeps its newest clicks up to this many, so that a robot's session costs linear time.
MAX_CLICKS = 200

Pooling = Literal["sum", "mean", "max", "min"]


@dataclass
class Prefixes(Hosted):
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
    @on_host
    def graph(self) -> SessionGraph:
        """The graph over each prefix's items."""
        return SessionGraph.build(self.items, self.rows)

    @cached_property
    def distinct(self) -> Tensor:
        """[batch] How many different items each prefix has."""
        return sum_by(torch.ones_like(self.graph.rows), self.graph.rows, len(self))

    @cached_property
    def node_ages(self) -> Tensor:
        """[nodes] The age of the newest click on each node of `graph`."""
        return -max_by(-self.ages, self.graph.clicks, len(self.graph.labels))

    @cached_property
    @on_host
    def category_graph(self) -> SessionGraph:
        """The graph over each prefix's categories."""
        if self.categories is None:
            raise ValueError("These prefixes have no categories.")
        return SessionGraph.build(self.categories, self.rows)

    @on_host
    def packing(self) -> tuple[list[int], Tensor, Tensor]:
        """For a `PackedSequence`: each step's size, each slot's click and each click's slot.

        It lists all first clicks, then all second ones, longest prefix first.
        """
        sizes = torch.bincount(self.positions)
        places = self.lengths.argsort(descending=True, stable=True).argsort()
        slots = (sizes.cumsum(0) - sizes)[self.positions] + self.spread(places)
        return sizes.tolist(), slots.argsort(), slots

    @on_host
    def trunks(self) -> tuple["Prefixes", Tensor]:
        """The prefixes that the next one does not extend, and each click's place in them.

        A causal encoder reads just these, which is one pass over a session whose prefixes come
        in order. They have no categories.

        >>> rows, lengths = torch.tensor([0, 1, 1, 2]), torch.tensor([1, 2, 1])
        >>> trunks, places = Prefixes(torch.tensor([4, 4, 2, 7]), rows, lengths).trunks()
        >>> trunks.items.tolist(), places.tolist()
        ([4, 2, 7], [0, 0, 1, 2])
        """
        clicks, lengths = torch.arange(len(self.items), device=self.device), self.lengths
        in_next = (clicks + self.spread(lengths)).clamp(max=len(clicks) - 1)
        differences = self.sum((self.items != self.items[in_next]).long())
        kept = (lengths.diff(append=lengths[-1:]) != 1) | (differences > 0)
        sources, rows = ranges(offsets_of(lengths)[:-1][kept], lengths[kept])
        starts = offsets_of(lengths[kept])[kept.cumsum(0) - kept.long()]  # of each prefix's trunk
        trunks = Prefixes(self.items[sources], rows, lengths[kept])
        return trunks, self.spread(starts) + self.positions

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
