from typing import ClassVar

import torch
from scipy import sparse
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import (
    PositionReadout,
    SparseMatrix,
    contrastive_loss,
    count_matrix,
    init_uniform,
)
from lightning_sbr.settings import Between, NonNegative, Positive


class DHCN(NeuralModel):
    """S2-DHCN: hypergraph convolution, supervised by a line graph (Xia et al., AAAI 2021).

    Args:
        dim: The width of every vector.
        layers: Rounds of propagation, in both channels.
        beta: The weight of the self-supervised loss. With 0 it is plain DHCN.
        positions: Whether the read-out knows the clicks' order.
    """

    search_space: ClassVar = {"model.layers": [1, 2, 3], "model.beta": Between(1e-4, 0.05)}
    degrees: Tensor  # [items, 1] the hyperedges that hold each item, or 1 if none does

    def __init__(
        self,
        catalogue: Catalogue,
        dim: Positive = 100,
        layers: Positive = 3,
        beta: NonNegative = 0.01,
        positions: bool = True,
    ) -> None:
        super().__init__(catalogue, dim)
        self.layers, self.beta = layers, beta
        self.overlaps = SparseMatrix(len(catalogue))  # H B⁻¹ Hᵀ
        self.register_buffer("degrees", torch.ones(len(catalogue), 1))
        self.readout = PositionReadout(dim, positions=positions)
        init_uniform(self, dim**-0.5)

    def fit_tables(self, train: Sessions) -> None:
        """Each training prefix is a hyperedge over its distinct items."""
        prefixes = train.prefixes(*train.examples())
        shape = len(self.catalogue), len(prefixes)
        incidence = count_matrix(prefixes.items, prefixes.rows, shape).sign()
        self.overlaps.fill(incidence @ sparse.diags_array(1 / incidence.sum(0)) @ incidence.T)
        self.degrees = torch.tensor(incidence.sum(1)).clamp(min=1)[:, None].to(self.degrees)

    def item_vectors(self) -> Tensor:
        """The hypergraph channel: the mean of E, PE, P²E ... with P = D⁻¹ H B⁻¹ Hᵀ."""
        total = layer = self.items.whole()
        for _ in range(self.layers):
            layer = self.overlaps.symmetric_product(layer) / self.degrees
            total = total + layer
        return total / (self.layers + 1)

    @torch.no_grad()
    def line_graph_view(self, prefixes: Prefixes) -> Tensor:
        """[batch, dim] Mean embeddings, spread between prefixes by the overlap of their items."""
        graph, total = prefixes.graph, prefixes.mean(self.items(prefixes.items))
        columns = torch.searchsorted(graph.labels.sort().values, graph.labels)  # one for each item
        holds = total.new_zeros(len(prefixes), len(columns))
        holds.index_put_((graph.rows, columns), total.new_ones(()))
        shared, sizes = holds @ holds.T, holds.sum(1)
        jaccard = shared / (sizes[:, None] + sizes - shared)
        layer = total
        for _ in range(self.layers):
            layer = jaccard @ layer / jaccard.sum(1, keepdim=True)
            total = total + layer
        return total / (self.layers + 1)

    def encode(self, prefixes: Prefixes) -> Tensor:
        clicks = self.items.dropout(self.table.index_select(0, prefixes.items))
        session = self.readout(prefixes, clicks)
        if self.training and self.beta:
            self.add_loss(self.beta * contrastive_loss(session, self.line_graph_view(prefixes)))
        return session
