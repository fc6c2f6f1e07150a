"""Layers that pass messages along the edges of session graphs."""

import torch
from torch import Tensor, nn

from lightning_sbr.data.graph import SessionGraph
from lightning_sbr.data.ragged import sum_by
from lightning_sbr.settings import require


def neighbour_mean(states: Tensor, senders: Tensor, receivers: Tensor, weights: Tensor) -> Tensor:
    """Each node's weighted mean of the states sent to it, or zero: [nodes, dim] -> [nodes, dim]."""
    shares = weights / sum_by(weights, receivers, len(states))[receivers]
    return sum_by(states.index_select(0, senders) * shares[:, None], receivers, len(states))


class GatedGNN(nn.Module):
    """SR-GNN's propagation: a GRU cell whose input is the mean over in-edges and over out-edges.

    Args:
        steps: Rounds of propagation, which share their weights.
        count_repeats: Weigh an edge by how often it was taken, instead of once.
    """

    def __init__(self, dim: int, steps: int = 1, *, count_repeats: bool = False) -> None:
        super().__init__()
        require(steps >= 1, "model.steps", "at least 1")
        self.steps, self.count_repeats = steps, count_repeats
        self.incoming = nn.Linear(dim, dim)
        self.outgoing = nn.Linear(dim, dim)
        self.bias = nn.Parameter(torch.zeros(2 * dim))  # reaches nodes without neighbours too
        self.cell = nn.GRUCell(2 * dim, dim)

    def forward(self, graph: SessionGraph, table: nn.Module) -> Tensor:
        """[clicks, dim] The state of each click's node, starting from its row of `table`."""
        states = table(graph.labels)  # [nodes, dim]
        weights = graph.counts if self.count_repeats else torch.ones_like(graph.counts)
        for _ in range(self.steps):
            incoming = neighbour_mean(self.incoming(states), graph.sources, graph.targets, weights)
            outgoing = neighbour_mean(self.outgoing(states), graph.targets, graph.sources, weights)
            states = self.cell(torch.cat([incoming, outgoing], dim=1) + self.bias, states)
        return graph.at_clicks(states)
