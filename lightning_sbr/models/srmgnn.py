from typing import ClassVar

from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.data.graph import SessionGraph
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import AdditiveAttention, GatedGNN, PrefixGRU, init_normal
from lightning_sbr.settings import Positive


class Granularity(nn.Module):
    """One of SRMGNN's two streams: a gated GNN, then attention that scales each click's state."""

    def __init__(self, dim: int, steps: int) -> None:
        super().__init__()
        self.gnn = GatedGNN(dim, steps, count_repeats=True)
        self.attention = AdditiveAttention(dim)

    def forward(self, prefixes: Prefixes, graph: SessionGraph, table: nn.Module) -> Tensor:
        clicks = self.gnn(graph, table)  # [clicks, dim]
        weights = self.attention.weights(prefixes, clicks, prefixes.last(clicks))  # [clicks, 1]
        return clicks + prefixes.softmax(weights) * clicks


class SRMGNN(NeuralModel):
    """SRMGNN: gated GNNs over items and over their categories, fused by a GRU (Ren et al., 2021).

    Args:
        dim: The width of every vector.
        steps: Rounds of propagation.
        categories: Without them only the item stream is left, which shows what they add.
    """

    search_space: ClassVar = {"model.dim": [64, 100, 200], "model.steps": [1, 2]}

    def __init__(
        self,
        catalogue: Catalogue,
        dim: Positive = 100,
        steps: Positive = 1,
        categories: bool = True,
    ) -> None:
        super().__init__(catalogue, dim)
        self.categories = nn.Embedding(catalogue.num_categories, dim) if categories else None
        self.fine = Granularity(dim, steps)
        if categories:
            self.coarse = Granularity(dim, steps)
        self.gru = PrefixGRU(dim, dim)
        init_normal(self, 0.1)

    def encode(self, prefixes: Prefixes) -> Tensor:
        clicks = self.fine(prefixes, prefixes.graph, self.items)  # [clicks, dim]
        if self.categories is not None:
            clicks = clicks + self.coarse(prefixes, prefixes.category_graph, self.categories)
        return prefixes.last(self.gru(prefixes, clicks))
