from typing import ClassVar

from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import PriorityReadout, init_normal
from lightning_sbr.settings import Positive


class STAMP(NeuralModel):
    """STAMP: short-term attention/memory priority (Liu et al., KDD 2018).

    Args:
        dim: The width of every vector.
    """

    search_space: ClassVar = {"model.dim": [64, 100, 200]}

    def __init__(self, catalogue: Catalogue, dim: Positive = 100) -> None:
        super().__init__(catalogue, dim)
        self.readout = PriorityReadout(dim, bias=False)
        init_normal(self.readout, 0.05)
        init_normal(self.items, 0.002)

    def encode(self, prefixes: Prefixes) -> Tensor:
        clicks = self.items(prefixes.items)  # [clicks, dim]
        return self.readout(prefixes, clicks / clicks.norm(dim=1, keepdim=True).clamp(min=1))
