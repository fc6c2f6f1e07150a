from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.data.graph import SessionGraph
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import AdditiveAttention, GatedGNN, PrefixGRU, init_normal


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
    """

    def __init__(self, catalogue: Catalogue, dim: int = 100, steps: int = 1) -> None:
        super().__init__(catalogue, dim)
        self.categories = nn.Embedding(catalogue.num_categories, dim)
        self.fine = Granularity(dim, steps)
        self.coarse = Granularity(dim, steps)
        self.gru = PrefixGRU(dim, dim)
        init_normal(self, 0.1)

    def encode(self, prefixes: Prefixes) -> Tensor:
        items = self.fine(prefixes, prefixes.graph, self.items)
        categories = self.coarse(prefixes, prefixes.category_graph, self.categories)
        return prefixes.last(self.gru(prefixes, items + categories))
