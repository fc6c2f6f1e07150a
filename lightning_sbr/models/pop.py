import torch
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, Sessions
from lightning_sbr.models.base import Model


class POP(Model):
    """POP: the items most clicked in training, whatever the prefix."""

    learns_transitions = False
    places: Tensor  # [items] 0 for the most clicked; whole numbers, so float32 makes no ties

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.register_buffer("places", torch.arange(len(catalogue)))

    def fit_tables(self, train: Sessions) -> None:
        self.places = self.popularity.argsort(descending=True, stable=True).argsort()

    def score(self, prefixes: Prefixes) -> Tensor:
        return (-self.places.float())[:, None].repeat(1, len(prefixes)).T


class SPOP(POP):
    """S-POP: the prefix's own items by their clicks in it, then as POP."""

    def score(self, prefixes: Prefixes) -> Tensor:
        graph, scores = prefixes.graph, super().score(prefixes)
        merits = graph.clicks.bincount() * len(self.places) - self.places[graph.labels]
        order = merits.argsort()
        order = order[graph.rows[order].argsort(stable=True)]  # each prefix's items, worst first
        first_of_row = torch.searchsorted(graph.rows, graph.rows)
        steps = torch.arange(1, len(order) + 1, device=order.device) - first_of_row
        return scores.index_put_((graph.rows, graph.labels[order]), steps.float())
