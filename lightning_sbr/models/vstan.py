from typing import ClassVar

import torch
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.data.prefixes import MAX_CLICKS
from lightning_sbr.data.ragged import max_by, sum_by, top_by
from lightning_sbr.models.base import Model
from lightning_sbr.nn import Bonus, SparseMatrix, count_matrix
from lightning_sbr.nn.sparse import dense_scores
from lightning_sbr.settings import Between, NonNegative, Positive

WINDOW = 32  # a prefix's older clicks find no neighbours, which bounds its cost


class VSTAN(Model):
    """VSTAN: the items of the training sessions most like the prefix (Ludewig et al., 2021).

    Each decay is a rate: a distance of d multiplies a weight by exp(-rate * d).

    Args:
        neighbours: How many sessions vote.
        sample: They are sought among this many of the latest sessions that hold each item.
        click_decay: In the similarity, per click since the prefix had the item.
        session_decay: Per whole training period since the neighbour took place.
        shared_decay: Per click since the prefix last had an item of the neighbour's.
        distance_decay: Per click between that item and the voted one, in the neighbour.
        idf: How much more a vote for a rare item counts.
    """

    search_space: ClassVar = {
        "model.neighbours": [50, 100, 200, 500],
        "model.click_decay": Between(0.02, 2),
        "model.session_decay": Between(0.1, 10),
        "model.shared_decay": Between(0.02, 2),
        "model.distance_decay": Between(0.02, 2),
        "model.idf": [0.0, 0.1, 1.0, 10.0],
    }
    session_weights: Tensor  # [sessions]
    item_weights: Tensor  # [items]

    def __init__(
        self,
        catalogue: Catalogue,
        neighbours: Positive = 200,
        sample: Positive = 500,
        click_decay: NonNegative = 0.3,
        session_decay: NonNegative = 1.0,
        shared_decay: NonNegative = 0.2,
        distance_decay: NonNegative = 0.3,
        idf: NonNegative = 1.0,
    ) -> None:
        super().__init__(catalogue)
        self.neighbours, self.sample, self.idf = neighbours, sample, idf
        self.click_decay, self.session_decay = click_decay, session_decay
        self.shared_decay, self.distance_decay = shared_decay, distance_decay
        # Both hold the place of an item's last click in a session, from 1 for its newest click.
        self.sessions_of, self.items_of = SparseMatrix(len(catalogue)), SparseMatrix(0)
        self.register_buffer("session_weights", torch.zeros(0))
        self.register_buffer("item_weights", torch.zeros(0))

    def fit_tables(self, train: Sessions) -> None:
        whole, size = train.as_prefixes(), len(self.catalogue)
        items, places = whole.graph.labels, whole.node_ages + 1.0
        sessions = len(train) - 1 - whole.graph.rows  # the newest is 0, and wins a tie
        self.items_of.fill(count_matrix(sessions, items, (len(train), size), places))
        kept = top_by(-sessions.float(), items, self.sample)
        shape = size, len(train)
        self.sessions_of.fill(count_matrix(items[kept], sessions[kept], shape, places[kept]))
        recency = (-self.session_decay * torch.arange(len(train)) / len(train)).exp()
        lengths = sessions.bincount(minlength=len(train)).clamp(min=1)
        rarity = (len(train) / items.bincount(minlength=size).clamp(min=1)).log()
        self.session_weights = (recency / lengths.sqrt()).to(self.device)
        self.item_weights = (1 + self.idf * rarity).to(self.device)

    def votes(self, prefixes: Prefixes) -> Bonus:
        """What each neighbour adds to the score of each of its items."""
        graph, recent = prefixes.graph, prefixes.node_ages < WINDOW
        rows, ages, count = (
            graph.rows[recent],
            prefixes.node_ages[recent],
            len(self.session_weights),
        )
        weights = (-self.click_decay * ages).exp()
        weights /= sum_by(weights.square(), rows, len(prefixes)).sqrt()[rows]

        nodes, sessions, places = self.sessions_of.entries(graph.labels[recent])
        pairs, pair_of = (rows[nodes] * count + sessions).unique(return_inverse=True)
        similarity = sum_by(weights[nodes], pair_of, len(pairs))
        similarity *= self.session_weights[pairs % count]
        # The shared item that the prefix clicked last: its age there, and its place here.
        shared = -max_by(-ages[nodes] * MAX_CLICKS - (places.long() - 1), pair_of, len(pairs))
        best = top_by(similarity, pairs // count, self.neighbours)
        pairs, age, place = pairs[best], shared[best] // MAX_CLICKS, shared[best] % MAX_CLICKS + 1
        strength = similarity[best] * (-self.shared_decay * age).exp()

        voters, items, places = self.items_of.entries(pairs % count)
        nearness = (-self.distance_decay * (places - place[voters]).abs()).exp()
        values = strength[voters] * nearness * self.item_weights[items]
        return Bonus((pairs // count)[voters], items, values)

    def score(self, prefixes: Prefixes) -> Tensor:
        return dense_scores(*self.votes(prefixes), (len(prefixes), len(self.catalogue)))
