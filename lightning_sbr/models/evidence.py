"""What the prefix and the training counts say about each candidate of a reranker."""

import torch
from torch import Tensor, nn

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.data.ragged import max_by, sum_by
from lightning_sbr.models.itemknn import ItemKNN
from lightning_sbr.models.rules import SequentialRules
from lightning_sbr.models.vstan import VSTAN
from lightning_sbr.nn import SparseMatrix, count_matrix

DECAY = 0.7  # of a click's weight, with each later click
LATEST_SHARES = (0.1, 0.02)


class Evidence(nn.Module):
    """Features of candidates. Nearly all are ratios, which hold when refitting adds clicks."""

    trends: Tensor  # [items, 6]
    categories: Tensor | None  # [items]

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.size = len(catalogue)
        self.follows, self.precedes = SparseMatrix(self.size), SparseMatrix(self.size)
        self.rules, self.knn = SequentialRules(catalogue), ItemKNN(catalogue)
        self.vstan = VSTAN(catalogue, neighbours=100, sample=200)
        self.register_buffer("trends", torch.zeros(self.size, 6))
        self.register_buffer("categories", catalogue.categories, persistent=False)

    def count(self, train: Sessions) -> None:
        for model in (self.rules, self.knn, self.vstan):
            model.prepare(train)
        items, (earlier, _) = train.items, train.pairs(1)
        steps = count_matrix(items[earlier], items[earlier + 1], (self.size, self.size))
        self.follows.fill(steps, self.rules.neighbours)
        self.precedes.fill(steps.T, self.rules.neighbours)

        def clicks_on(some: Tensor) -> Tensor:
            return some.bincount(minlength=self.size)

        clicks = clicks_on(items) + 1
        lately = [clicks_on(items[int((1 - share) * len(items)) :]) for share in LATEST_SHARES]
        last_seen = max_by(torch.arange(len(items)), items, self.size).clamp(min=0) / len(items)
        again = [torch.tensor(steps.diagonal()), clicks_on(items[train.repeats()])]
        trends = [clicks, *(part / clicks for part in (*lately, *again)), last_seen]
        self.trends = torch.stack([trend.float() for trend in trends], dim=1).to(self.trends)

    def forward(self, prefixes: Prefixes, candidates: Tensor) -> dict[str, Tensor]:
        """Features by name, each [batch, candidates] or [batch, 1]."""
        batch, width = candidates.shape
        slots = candidates.new_full((batch, self.size), width, dtype=torch.int16)
        slots.scatter_(1, candidates, torch.arange(width).to(slots).expand(batch, -1))

        def total(rows: Tensor, items: Tensor, values: Tensor) -> Tensor:
            cells = rows * (width + 1) + slots[rows, items]  # the last slot takes all other items
            return sum_by(values.float(), cells, batch * (width + 1)).view(batch, -1)[:, :width]

        def over_clicks(matrix: SparseMatrix, weights: Tensor) -> Tensor:
            (used,) = (weights > 1e-4).nonzero(as_tuple=True)
            places, items, values = matrix.entries(prefixes.items[used])
            return total(prefixes.rows[used][places], items, values * weights[used][places])

        items, rows, graph = prefixes.items, prefixes.rows, prefixes.graph
        last, is_last, decayed = prefixes.last(items), prefixes.ages == 0, DECAY**prefixes.ages
        clicks, lengths = self.trends[:, 0], prefixes.lengths[:, None]
        after_last = (items.roll(1) == prefixes.spread(last)) & (prefixes.positions > 0)
        votes = total(*self.vstan.votes(prefixes))
        features = {
            "length": lengths,
            "distinct": prefixes.distinct[:, None] / lengths,
            "last_popularity": clicks[last][:, None],
            "last_repeats": prefixes.sum((items == prefixes.spread(last)).long())[:, None],
            "in_prefix": total(rows, items, torch.ones_like(decayed)),
            "in_prefix_decayed": total(rows, items, decayed),
            "recency": total(graph.rows, graph.labels, 1 / (1 + prefixes.node_ages)),
            "followed_last_here": total(rows, items, after_last),
            "follows_last": over_clicks(self.follows, is_last / clicks[items]),
            "precedes_last": over_clicks(self.precedes, is_last / clicks[items]),
            "rules": over_clicks(self.rules.rules, decayed / clicks[items]),
            "similar_to_last": over_clicks(self.knn.similarity, is_last.float()),
            "similar": over_clicks(self.knn.similarity, decayed),
            "votes": votes,
            "vote_share": votes / (votes.sum(1, keepdim=True) + 1e-9),
        }
        names = ("popularity", "lately", "very_lately", "follows_itself", "repeated", "last_seen")
        features |= dict(zip(names, self.trends[candidates].unbind(2), strict=True))
        if self.categories is not None:
            same = (self.categories[items, None] == self.categories[candidates][rows]).float()
            features["last_category"] = prefixes.last(same)
            features["category_share"] = prefixes.mean(same)
        return features
