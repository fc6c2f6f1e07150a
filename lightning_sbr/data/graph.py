"""The session graphs of a whole batch, as one edge list."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from lightning_sbr.data.hosted import Hosted, on_host
from lightning_sbr.data.ragged import sum_by

LABEL_BITS = 32  # items and categories are numbered below 2**32


@dataclass
class SessionGraph(Hosted):
    """A node per distinct label of each prefix, and an edge per distinct pair of successive clicks.

    >>> graph = SessionGraph.build(torch.tensor([5, 9, 5, 9, 5]), torch.tensor([0, 0, 0, 0, 1]))
    >>> graph.labels.tolist(), graph.clicks.tolist()
    ([5, 9, 5], [0, 1, 0, 1, 2])
    >>> graph.sources.tolist(), graph.targets.tolist(), graph.counts.tolist()
    ([0, 1], [1, 0], [2, 1])
    """

    labels: Tensor  # [nodes] the item, or category, that the node stands for
    rows: Tensor  # [nodes] the prefix that it belongs to
    clicks: Tensor  # [clicks] each click's node
    sources: Tensor  # [edges]
    targets: Tensor  # [edges]
    counts: Tensor  # [edges] how often the prefix took the edge

    @classmethod
    def build(cls, labels: Tensor, rows: Tensor) -> Self:
        """Build the graphs from each click's label and prefix."""
        nodes, clicks = _pack(rows, labels).unique(return_inverse=True)
        steps = _pack(clicks[:-1], clicks[1:])[rows[:-1] == rows[1:]]
        edges, counts = steps.unique(return_counts=True)
        node_rows, node_labels = _unpack(nodes)
        sources, targets = _unpack(edges)
        return cls(node_labels, node_rows, clicks, sources, targets, counts)

    @on_host
    def neighbourhoods(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each node paired with itself and with every neighbour: nodes, neighbours and types.

        The type is 0 for the node itself, 1 if the node only led to the neighbour, 2 if it only
        followed it, and 3 if both happened.
        """
        apart = self.sources != self.targets
        sources, targets = self.sources[apart], self.targets[apart]
        own = torch.arange(len(self.labels), device=sources.device)
        keys = _pack(torch.cat([own, sources, targets]), torch.cat([own, targets, sources]))
        bits = [torch.full_like(part, bit) for bit, part in enumerate([own, sources, targets])]
        pairs, pair_of = keys.unique(return_inverse=True)
        return *_unpack(pairs), sum_by(torch.cat(bits), pair_of, len(pairs))

    def at_clicks(self, states: Tensor) -> Tensor:
        """Give each click its node's state: [nodes, ...] -> [clicks, ...]."""
        return states.index_select(0, self.clicks)


def _pack(high: Tensor, low: Tensor) -> Tensor:
    return torch.add(low, high, alpha=1 << LABEL_BITS)


def _unpack(keys: Tensor) -> tuple[Tensor, Tensor]:
    return keys >> LABEL_BITS, keys & ((1 << LABEL_BITS) - 1)
