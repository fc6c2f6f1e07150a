from typing import ClassVar

from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import GatedGNN, PriorityReadout, init_uniform
from lightning_sbr.settings import Positive


class CASIF(NeuralModel):
    """CASIF: SR-GNN's gated GNN under STAMP's read-out (Duan and Zhu, 2021).

    Args:
        dim: The width of every vector.
        steps: Rounds of propagation.
    """

    search_space: ClassVar = {"model.dim": [64, 100, 200], "model.steps": [1, 2]}

    def __init__(self, catalogue: Catalogue, dim: Positive = 100, steps: Positive = 1) -> None:
        super().__init__(catalogue, dim)
        self.gnn = GatedGNN(dim, steps)
        self.readout = PriorityReadout(dim)
        init_uniform(self, dim**-0.5)

    def encode(self, prefixes: Prefixes) -> Tensor:
        return self.readout(prefixes, self.gnn(prefixes.graph, self.items))
