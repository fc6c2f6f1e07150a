"""Layers that weigh a prefix's clicks and pool them into one vector."""

import torch
from torch import Tensor, nn

from lightning_sbr.data.prefixes import Prefixes


class AdditiveAttention(nn.Module):
    """a_t = q · sigmoid(W key_t + Σ_i W_i query_i + c), with no softmax."""

    def __init__(self, dim: int, queries: int = 1, *, bias: bool = True) -> None:
        super().__init__()
        self.key = nn.Linear(dim, dim, bias=False)
        self.query = nn.Linear(queries * dim, dim, bias=bias)
        self.q = nn.Linear(dim, 1, bias=False)

    def weights(self, prefixes: Prefixes, keys: Tensor, *queries: Tensor) -> Tensor:
        """[clicks, 1] from keys [clicks, dim] and queries [batch, dim]."""
        query = prefixes.spread(self.query(torch.cat(queries, dim=1)))
        weights: Tensor = self.q((self.key(keys) + query).sigmoid())
        return weights

    def forward(self, prefixes: Prefixes, clicks: Tensor, *queries: Tensor) -> Tensor:
        """[batch, dim] Σ_t a_t click_t, with the clicks as their own keys."""
        return prefixes.sum(self.weights(prefixes, clicks, *queries) * clicks)


class HybridReadout(nn.Module):
    """SR-GNN's read-out: W [Σ_t a_t h_t ; h_n] + b, where the last click h_n is the query."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.attention = AdditiveAttention(dim)
        self.merge = nn.Linear(2 * dim, dim)

    def forward(self, prefixes: Prefixes, clicks: Tensor) -> Tensor:
        last = prefixes.last(clicks)
        session: Tensor = self.merge(
            torch.cat([self.attention(prefixes, clicks, last), last], dim=1)
        )
        return session
