from typing import ClassVar

import torch
from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.data.prefixes import MAX_CLICKS, Pooling
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import Logits, init_normal
from lightning_sbr.nn.ranking import top_k
from lightning_sbr.settings import Positive


class DSETRec(NeuralModel):
    """DSETRec: a deep set over the clicks, blind to their order.

    Args:
        dim: The width of every vector.
        inner: The pooling that tells each element about its set.
        outer: The pooling of the elements into the session vector.
        positions: Add a position encoding, which makes it the paper's ordered variant.
        repeats: An item counts once for each click on it; otherwise once, at its newest click.
    """

    search_space: ClassVar = {
        "model.dim": [64, 128, 256],
        "model.inner": ["mean", "max"],
        "model.outer": ["sum", "mean", "max"],
    }

    def __init__(
        self,
        catalogue: Catalogue,
        dim: Positive = 256,
        inner: Pooling = "mean",
        outer: Pooling = "sum",
        positions: bool = False,
        repeats: bool = True,
    ) -> None:
        super().__init__(catalogue, dim)
        self.inner, self.outer, self.repeats = inner, outer, repeats
        self.first = nn.Sequential(nn.Linear(dim, dim), nn.ReLU())
        self.second = nn.Sequential(nn.Linear(dim, dim), nn.ReLU())
        self.aggregator = nn.Linear(dim, dim)
        self.bias = nn.Parameter(torch.zeros(len(catalogue)))
        self.positions = nn.Embedding(MAX_CLICKS, dim) if positions else None
        if self.positions is not None:
            init_normal(self.positions, dim**-0.5)

    def encode(self, prefixes: Prefixes) -> Tensor:
        positions = prefixes.positions
        if not self.repeats:
            graph = prefixes.graph
            positions = prefixes.lengths[graph.rows] - 1 - prefixes.node_ages
            prefixes = Prefixes(graph.labels, graph.rows, prefixes.distinct)
        elements = self.items(prefixes.items)  # [elements, dim]
        if self.positions is not None:
            elements = elements + self.positions(positions)
        elements = self.first(elements) + elements
        elements = elements + prefixes.spread(prefixes.pool(elements, self.inner))
        return self.aggregator(prefixes.pool(self.second(elements) + elements, self.outer))

    def logits(self, prefixes: Prefixes) -> Logits:
        return super().logits(prefixes)._replace(bias=self.bias)

    @torch.no_grad()
    def generate(self, prefixes: Prefixes, steps: int) -> Tensor:
        """[batch, steps] Expand each set by its best new item, in turn; -1 once none is left."""
        taken = torch.zeros(
            len(prefixes), len(self.catalogue), dtype=torch.bool, device=self.device
        )
        generated = prefixes.items.new_empty(len(prefixes), steps)
        for step in range(steps):
            taken[prefixes.rows, prefixes.items] = True
            best = top_k(self.score(prefixes).masked_fill(taken, -torch.inf), 1)[:, 0]
            generated[:, step] = best.masked_fill(taken.all(1), -1)
            prefixes = prefixes.followed_by(best)
        return generated
