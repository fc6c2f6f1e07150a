from typing import ClassVar

import torch
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import init_normal
from lightning_sbr.nn.table import ItemTable
from lightning_sbr.settings import Positive


class FPMC(NeuralModel):
    """FPMC: a factorised Markov chain from the last click (Rendle et al., WWW 2010).

    Args:
        dim: The width of each factor.
        taste: Keep the user term, with the mean of the clicked items for the unknown user.
    """

    search_space: ClassVar = {"model.dim": [64, 100, 200], "model.taste": [False, True]}

    def __init__(self, catalogue: Catalogue, dim: Positive = 100, taste: bool = False) -> None:
        super().__init__(catalogue, 2 * dim if taste else dim)  # an item's row is k_i, then v_i
        self.dim, self.taste = dim, taste
        self.previous = ItemTable(len(catalogue), dim)
        init_normal(self, 0.01)

    def encode(self, prefixes: Prefixes) -> Tensor:
        chain = self.items.dropout(self.previous(prefixes.last(prefixes.items)))  # [batch, dim]
        if not self.taste:
            return chain
        return torch.cat([chain, prefixes.mean(self.items(prefixes.items)[:, self.dim :])], dim=1)
