from typing import ClassVar

from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import PrefixGRU
from lightning_sbr.settings import Positive, Share


class GRU4Rec(NeuralModel):
    """GRU4Rec: a GRU over the clicks (Hidasi et al., 2016), in RecBole's full-softmax form.

    Args:
        dim: The width of the item vectors.
        hidden: The width of the GRU.
        dropout: On the clicked items' vectors.
    """

    search_space: ClassVar = {"model.dim": [64, 100, 200], "model.hidden": [128, 256]}

    def __init__(
        self, catalogue: Catalogue, dim: Positive = 64, hidden: Positive = 128, dropout: Share = 0.3
    ) -> None:
        super().__init__(catalogue, dim)
        self.dropout = nn.Dropout(dropout)
        self.gru = PrefixGRU(dim, hidden, bias=False)
        self.output = nn.Linear(hidden, dim)
        nn.init.xavier_normal_(self.items.weight)
        for weights in self.gru.parameters():
            nn.init.xavier_uniform_(weights)

    def encode(self, prefixes: Prefixes) -> Tensor:
        trunks, places = prefixes.trunks()
        states = self.gru(trunks, self.dropout(self.items(trunks.items)))  # [their clicks, hidden]
        return self.output(states.index_select(0, prefixes.last(places)))
