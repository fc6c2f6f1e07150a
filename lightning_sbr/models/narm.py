from typing import ClassVar

import torch
from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import AdditiveAttention, PrefixGRU, init_normal
from lightning_sbr.settings import Between, Positive, Share


class NARM(NeuralModel):
    """NARM: a GRU with attention over its states (Li et al., CIKM 2017).

    Args:
        dim: The width of the item vectors.
        hidden: The width of the GRU.
        dropout_input: On the clicked items' vectors.
        dropout_output: On the session's representation.
        softmax: Normalise the attention, as the authors' code does.
    """

    search_space: ClassVar = {"model.dim": [50, 100, 200], "model.dropout_output": Between(0, 0.5)}

    def __init__(
        self,
        catalogue: Catalogue,
        dim: Positive = 50,
        hidden: Positive = 100,
        dropout_input: Share = 0.25,
        dropout_output: Share = 0.5,
        softmax: bool = True,
    ) -> None:
        super().__init__(catalogue, dim)
        self.softmax = softmax
        self.dropout = nn.Dropout(dropout_input)
        self.gru = PrefixGRU(dim, hidden)
        self.attention = AdditiveAttention(hidden, bias=False)
        self.bilinear = nn.Sequential(
            nn.Dropout(dropout_output), nn.Linear(2 * hidden, dim, bias=False)
        )
        for name, weights in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(weights)
            elif "weight_hh" in name:
                for gate in weights.chunk(3):
                    nn.init.orthogonal_(gate)
            else:
                nn.init.kaiming_normal_(weights)
        init_normal(self.items, (2 / len(catalogue)) ** 0.5)

    def encode(self, prefixes: Prefixes) -> Tensor:
        trunks, places = prefixes.trunks()
        states = self.gru(trunks, self.dropout(self.items(trunks.items)))
        states = states.index_select(0, places)  # [clicks, hidden]
        last = prefixes.last(states)
        weights = self.attention.weights(prefixes, states, last)
        purpose = prefixes.sum((prefixes.softmax(weights) if self.softmax else weights) * states)
        return self.bilinear(torch.cat([purpose, last], dim=1))
