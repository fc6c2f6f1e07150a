from typing import ClassVar, Literal

from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import (
    EdgeTypeAttention,
    GatedGNN,
    HybridReadout,
    PositionReadout,
    contrastive_loss,
    init_normal,
)
from lightning_sbr.settings import Between, NonNegative, Positive


class SsGNN(NeuralModel):
    """Ss-GNN: graph attention, with two read-outs that supervise each other (Wang and Zhao, 2023).

    Args:
        dim: The width of every vector.
        delta: The weight of the self-supervised loss.
        variant: The paper's ablations, none of which has that loss. `base` drops only the loss;
            `P` scores with the auxiliary read-out; 1 has a gated GNN; 2 has no positions; 3 asks
            the attention with the mean click instead of the sum.
    """

    search_space: ClassVar = {"model.dim": [64, 100, 200], "model.delta": Between(1e-4, 0.1)}

    def __init__(
        self,
        catalogue: Catalogue,
        dim: Positive = 100,
        delta: NonNegative = 0.01,
        variant: Literal["full", "base", "P", 1, 2, 3] = "full",
    ) -> None:
        super().__init__(catalogue, dim)
        self.delta = delta
        self.gnn = GatedGNN(dim) if variant == 1 else EdgeTypeAttention(dim)
        self.readout = (
            HybridReadout(dim)
            if variant == "P"
            else PositionReadout(dim, "mean" if variant == 3 else "sum", positions=variant != 2)
        )
        self.auxiliary = HybridReadout(dim) if variant == "full" and delta else None
        init_normal(self, 0.1)

    def encode(self, prefixes: Prefixes) -> Tensor:
        clicks = self.gnn(prefixes.graph, self.items)  # [clicks, dim]
        session = self.readout(prefixes, clicks)  # [batch, dim]
        if self.training and self.auxiliary is not None:
            self.add_loss(self.delta * contrastive_loss(session, self.auxiliary(prefixes, clicks)))
        return session
