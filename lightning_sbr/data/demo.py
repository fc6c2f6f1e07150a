"""A generated shop log, so that everything can be tried without a download."""

from typing import Any

import numpy as np
import torch

from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.module import SessionData
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Split
from lightning_sbr.settings import require

ITEMS_PER_CATEGORY = 25
TEST_SHARE = 0.1
# A visitor goes back to an earlier item, follows one of the item's links, stays in its category
# or moves on to the next category.
MOVES = {"back": 0.2, "link": 0.4, "stay": 0.25, "next": 0.15}


class Demo(SessionData):
    """A generated shop log with categories, repeats and patterns to learn. It is not real data.

    Args:
        sessions: How many sessions to generate. The last tenth is the test set.
        items: The size of the catalogue.
        mean_length: Clicks in an average session.
    """

    def __init__(
        self, sessions: int = 5000, items: int = 500, mean_length: float = 5.0, **options: Any
    ) -> None:
        super().__init__(**options)
        require(20 <= sessions <= 10**8, "data.sessions", "from 20 to 100 million")
        require(2 <= items <= 10**8, "data.items", "from 2 to 100 million")
        require(2 <= mean_length <= 1000, "data.mean_length", "from 2 to 1,000")
        self.sessions, self.items, self.mean_length = sessions, items, mean_length

    def load(self) -> Split:
        random = np.random.default_rng(0)  # the log is the same for every run's seed
        categories = np.arange(self.items) // ITEMS_PER_CATEGORY

        def item_in(category: np.ndarray) -> np.ndarray:
            place = ITEMS_PER_CATEGORY * random.random(category.shape) ** 2  # a few are popular
            return np.asarray((category * ITEMS_PER_CATEGORY + place) % self.items, dtype=np.int64)

        links = item_in(np.stack([categories, categories], axis=1))  # [items, 2]
        lengths = 1 + random.geometric(1 / (self.mean_length - 1), self.sessions)
        starts = lengths.cumsum() - lengths
        clicks = np.empty(lengths.sum(), dtype=np.int64)
        clicks[starts] = item_in(random.integers(categories[-1] + 1, size=self.sessions))
        for position in range(1, lengths.max()):
            first = starts[lengths > position]
            last = clicks[first + position - 1]
            outcomes = [
                clicks[first + random.integers(position, size=len(first))],
                links[last, random.integers(2, size=len(first))],
                item_in(categories[last]),
                item_in(categories[last] + 1),
            ]
            moves = random.choice(len(MOVES), len(first), p=list(MOVES.values()))
            clicks[first + position] = np.choose(moves, outcomes)

        catalogue = Catalogue(
            [f"sku-{item}" for item in range(self.items)], torch.tensor(categories)
        )
        log = catalogue.categorise(
            Sessions.from_lengths(torch.tensor(clicks), torch.tensor(lengths))
        )
        tested = int(self.sessions * TEST_SHARE)
        return Split(catalogue, log[:-tested], log[-tested:])
