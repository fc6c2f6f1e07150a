from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.data.ragged import max_by
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import (
    EdgeTypeAttention,
    PositionReadout,
    SparseMatrix,
    count_matrix,
    init_uniform,
)
from lightning_sbr.nn.propagation import LEAKY_SLOPE
from lightning_sbr.settings import Between, Positive, Share

WINDOW = 3  # clicks up to this far apart are neighbours in the global graph


class GlobalLayer(nn.Module):
    """An item attends to its neighbours in the global graph, in the light of the session."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.key = nn.Linear(dim + 1, dim, bias=False)
        self.q = nn.Linear(dim, 1, bias=False)
        self.merge = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(2 * dim, dim, bias=False), nn.ReLU()
        )

    def forward(self, centres: Tensor, around: Tensor, counts: Tensor, session: Tensor) -> Tensor:
        """[..., dim] from `around` [..., neighbours, dim]. An absent neighbour's count is 0."""
        w_item, w_count = self.key.weight[:, :-1], self.key.weight[:, -1]
        keys = F.linear(session[..., None, :] * around, w_item).addcmul_(counts[..., None], w_count)
        logits = self.q(F.leaky_relu_(keys, LEAKY_SLOPE))[..., 0]  # [..., neighbours]
        shares = logits.masked_fill(counts == 0, -1e4).softmax(-1) * (counts > 0)
        return self.merge(torch.cat([centres, (shares[..., None] * around).sum(-2)], dim=-1))


class GCEGNN(NeuralModel):
    """GCE-GNN: attention over the session graph and a global item graph (Wang et al., SIGIR 2020).

    Args:
        dim: The width of every vector.
        hops: How far to look in the global graph.
        neighbours: How many of each item's neighbours that graph keeps.
        dropout_gcn: Inside each global layer.
        dropout_local: On the session graph's output.
        dropout_global: On the global graph's output.
    """

    search_space: ClassVar = {
        "model.hops": [1, 2],
        "model.dropout_gcn": Between(0, 0.8),
        "model.dropout_local": Between(0, 0.5),
    }

    def __init__(
        self,
        catalogue: Catalogue,
        dim: Positive = 100,
        hops: Positive = 1,
        neighbours: Positive = 12,
        dropout_gcn: Share = 0.0,
        dropout_local: Share = 0.0,
        dropout_global: Share = 0.5,
    ) -> None:
        super().__init__(catalogue, dim)
        self.neighbours = neighbours
        self.graph = SparseMatrix(len(catalogue))
        self.local = EdgeTypeAttention(dim)
        self.layers = nn.ModuleList(GlobalLayer(dim, dropout_gcn) for _ in range(hops))
        self.drop_local, self.drop_global = nn.Dropout(dropout_local), nn.Dropout(dropout_global)
        self.readout = PositionReadout(dim, bias=False)
        init_uniform(self, dim**-0.5)

    def fit_tables(self, train: Sessions) -> None:
        earlier, distances = train.pairs(WINDOW)
        ends = train.items[earlier], train.items[earlier + distances]
        centres, around, size = torch.cat(ends), torch.cat(ends[::-1]), len(self.catalogue)
        # Of equally heavy neighbours, the one met first stays: by session, distance and position.
        met = (train.rows[earlier] * WINDOW + distances) * len(train.items) + earlier
        edges, edge_of = (centres * size + around).unique(return_inverse=True)
        first_met = -max_by(-met.repeat(2), edge_of, len(edges))
        self.graph.fill(count_matrix(centres, around, (size, size)), self.neighbours, first_met)

    def look_around(self, items: Tensor, rows: Tensor, means: Tensor, hops: int) -> Tensor:
        """[n, dim] The states of n `items` after `hops` global layers, each in its row's prefix."""
        around, counts = self.graph.padded(items, self.neighbours)  # [n, neighbours]
        if hops == 1:
            centres, states = self.items(items), self.items(around)
        else:  # a prefix's neighbourhoods overlap, so each item in them is worked out once
            size, met = len(self.catalogue), torch.cat([items[:, None], around], dim=1)
            pairs, places = (rows[:, None] * size + met).unique(return_inverse=True)
            known = self.look_around(pairs % size, pairs // size, means, hops - 1)
            centres, states = F.embedding(places[:, 0], known), F.embedding(places[:, 1:], known)
        return self.layers[hops - 1](centres, states, counts, means.index_select(0, rows))

    def encode(self, prefixes: Prefixes) -> Tensor:
        graph = prefixes.graph
        nodes = self.items(graph.labels)  # [nodes, dim]
        means = prefixes.mean(graph.at_clicks(nodes))  # [batch, dim]
        local = self.drop_local(self.local.at_nodes(graph, nodes))
        context = self.look_around(graph.labels, graph.rows, means, len(self.layers))
        return self.readout(prefixes, graph.at_clicks(local + self.drop_global(context)))
