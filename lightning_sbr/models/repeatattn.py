from typing import ClassVar

from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.nn import AdditiveAttention
from lightning_sbr.settings import Positive, ScoringSettings

AGES = 32  # older clicks share one position


class RepeatAttn(NeuralModel):
    """RepeatAttn: a weighted mean of the clicks, scored by cosine, with a bonus for repeats.

    Args:
        dim: The width of the item vectors.
    """

    search_space: ClassVar = {"model.dim": [64, 100, 200]}

    default_scoring: ClassVar = ScoringSettings(
        cosine=11.0, dropout=0.25, repeat_bonus=True, categories=True, trend=0.5
    )

    def __init__(self, catalogue: Catalogue, dim: Positive = 100) -> None:
        super().__init__(catalogue, dim)
        self.positions = nn.Embedding(AGES, dim)
        self.attention = AdditiveAttention(dim, queries=2)
        nn.init.normal_(self.positions.weight, std=0.1)
        self.score_with(self.default_scoring)

    def encode(self, prefixes: Prefixes) -> Tensor:
        clicks = self.items(prefixes.items)  # [clicks, dim]
        keys = clicks + self.positions(prefixes.ages.clamp(max=AGES - 1))
        last, mean = prefixes.last(clicks), prefixes.mean(clicks)  # [batch, dim]
        weights = prefixes.softmax(self.attention.weights(prefixes, keys, last, mean))
        return prefixes.sum(weights * clicks)
