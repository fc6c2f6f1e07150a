from typing import ClassVar

from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.models.base import Model
from lightning_sbr.nn import SparseMatrix, count_matrix
from lightning_sbr.settings import Positive


class SequentialRules(Model):
    """Sequential rules: what followed the last click in training, weighted by 1 / distance.

    Args:
        window: How many clicks ahead a rule may reach.
        neighbours: How many rules are kept for each item. All other items score 0.
    """

    search_space: ClassVar = {"model.window": [1, 2, 5, 10, 20]}

    def __init__(
        self, catalogue: Catalogue, window: Positive = 10, neighbours: Positive = 100
    ) -> None:
        super().__init__(catalogue)
        self.window, self.neighbours = window, neighbours
        self.rules = SparseMatrix(len(catalogue))

    def fit_tables(self, train: Sessions) -> None:
        earlier, distances = train.pairs(self.window)
        causes, effects = train.items[earlier], train.items[earlier + distances]
        shape = len(self.catalogue), len(self.catalogue)
        self.rules.fill(
            count_matrix(causes, effects, shape, 1 / distances.double()), self.neighbours
        )

    def score(self, prefixes: Prefixes) -> Tensor:
        return self.rules.rows(prefixes.last(prefixes.items))
