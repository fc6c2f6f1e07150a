"""Drawing negatives, and estimating the softmax over the catalogue from them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_sbr.data.ragged import logsumexp_by, sum_by
from lightning_sbr.nn.logits import Bonus, Logits
from lightning_sbr.nn.softmax import LEFT_OUT, CrossEntropy


class NegativeSampler:
    """Draws items in proportion to their training clicks raised to `power`; 0 is uniform.

    An item without clicks counts as having one, or nothing would ever lower its score.
    """

    def __init__(self, popularity: Tensor, power: float) -> None:
        self.popularity = popularity
        weights = popularity.clamp(min=1).double().pow(power)
        self.shares = weights / weights.sum()
        self.bounds = self.shares.cumsum(0)[:-1]

    def __call__(self, count: int) -> Tensor:
        draws = torch.rand(count, dtype=self.bounds.dtype, device=self.bounds.device)
        return torch.searchsorted(self.bounds, draws, right=True)

    def log_chance(self, items: Tensor, count: int) -> Tensor:
        """The logarithm of each item's chance to be among `count` draws."""
        return (1 - (1 - self.shares[items]) ** count).log().float()


def sampled_softmax(
    logits: Logits,
    targets: Tensor,
    sampler: NegativeSampler,
    draws: int,
    cross_entropy: CrossEntropy,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Cross-entropy over each row's own items and over negatives that the batch shares.

    A row's own items are its target and those with a bonus. Each score is lowered by the logarithm
    of the item's chance to be a candidate, so that the optimum is that of the full softmax.
    """
    vectors, size, batch = logits.vectors, len(logits.table), len(targets)
    all_rows = torch.arange(batch, device=targets.device)
    listed = Bonus(all_rows, targets, vectors.new_zeros(batch)).plus(logits.bonus)
    cells, cell_of = (listed.rows * size + listed.items).unique(return_inverse=True)
    rows, items, wanted = cells // size, cells % size, cell_of[:batch]
    negatives = sampler(draws).unique()

    candidates, sizes = torch.cat([items, negatives]), [len(items), len(negatives)]
    own_table, shared_table = logits.rows(candidates).split(sizes)
    bias = vectors.new_zeros(len(candidates))
    if logits.bias is not None:
        bias = logits.bias.index_select(0, candidates)
    own_bias, shared_bias = bias.split(sizes)
    own_log_chance, log_chance = sampler.log_chance(candidates, draws).split(sizes)
    own = (vectors.index_select(0, rows) * own_table).sum(1) + own_bias
    own = own + sum_by(listed.values, cell_of, len(cells))  # [cells]
    corrected = own - own_log_chance.index_fill(0, cell_of[batch:], 0)  # a bonus makes it certain
    own_total = logsumexp_by(corrected, rows, batch)

    # To the fused loss, a row's own items are one more negative, and are left out of the others.
    places = torch.searchsorted(negatives[:-1], items)
    last = torch.full_like(targets, len(negatives))
    bonus = Bonus(all_rows, last, own_total).plus(
        Bonus(rows, places, LEFT_OUT * (negatives[places] == items).to(own))
    )
    table, bias = F.pad(shared_table, (0, 0, 0, 1)), F.pad(shared_bias - log_chance, (0, 1))
    loss = cross_entropy(Logits(vectors, table, bias, bonus), last)
    loss = loss + (own_total - corrected.index_select(0, wanted)).mean()
    if label_smoothing:
        weights = (-log_chance).softmax(0).to(vectors.dtype)  # each stands for 1 / chance items
        mean_score = vectors @ (weights @ shared_table) + weights @ shared_bias
        mean_score = mean_score + sum_by(listed.values, listed.rows, batch) / size
        mean_score = mean_score - weights @ log_chance
        loss = loss + label_smoothing * (corrected.index_select(0, wanted) - mean_score).mean()
    return loss
