from typing import ClassVar

from scipy import sparse
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.models.base import Model
from lightning_sbr.nn import SparseMatrix, count_matrix
from lightning_sbr.settings import Between, NonNegative, Positive


class ItemKNN(Model):
    """Item-KNN: the items that share most sessions with the last click (Hidasi et al., 2016).

    Args:
        neighbours: How many are kept for each item. All others score 0.
        shrinkage: Added to each item's clicks, so that chance meetings of rare items count less.
    """

    search_space: ClassVar = {"model.shrinkage": Between(0, 100)}

    def __init__(
        self, catalogue: Catalogue, neighbours: Positive = 100, shrinkage: NonNegative = 20.0
    ) -> None:
        super().__init__(catalogue)
        self.neighbours, self.shrinkage = neighbours, shrinkage
        self.similarity = SparseMatrix(len(catalogue))

    def fit_tables(self, train: Sessions) -> None:
        whole = train.as_prefixes()  # their newest clicks: pairs grow with the square of a length
        clicks = count_matrix(whole.items, whole.rows, (len(self.catalogue), len(train)))
        together = clicks @ clicks.sign().T  # clicks on i in the sessions that have j
        together -= sparse.diags_array(together.diagonal())
        scale = sparse.diags_array((clicks.sum(1) + self.shrinkage).clip(min=1) ** -0.5)
        self.similarity.fill(scale @ together @ scale, self.neighbours)

    def score(self, prefixes: Prefixes) -> Tensor:
        return self.similarity.rows(prefixes.last(prefixes.items))
