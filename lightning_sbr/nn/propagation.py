"""Layers that pass messages along the edges of session graphs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_sbr.data.graph import SessionGraph
from lightning_sbr.data.ragged import softmax_by, sum_by

LEAKY_SLOPE = 0.2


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


class EdgeTypeAttention(nn.Module):
    """GCE-GNN's local aggregator: a node attends to itself and its neighbours.

    The logit of a pair is LeakyReLU(a · (e_i * e_j)), with a vector a for each of the four types
    in `SessionGraph.neighbourhoods`.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.types = nn.Linear(dim, 4, bias=False)

    def forward(self, graph: SessionGraph, table: nn.Module) -> Tensor:
        """[clicks, dim] The state of each click's node."""
        return graph.at_clicks(self.at_nodes(graph, table(graph.labels)))

    def at_nodes(self, graph: SessionGraph, states: Tensor) -> Tensor:
        """[nodes, dim] -> [nodes, dim]"""
        nodes, neighbours, types = graph.neighbourhoods()
        around = states.index_select(0, neighbours)  # [pairs, dim]
        logits = self.types(states.index_select(0, nodes) * around).gather(1, types[:, None])
        shares = softmax_by(F.leaky_relu(logits, LEAKY_SLOPE), nodes, len(states))
        return sum_by(shares * around, nodes, len(states))
