"""Layers that weigh a prefix's clicks and pool them into one vector."""

import torch
from torch import Tensor, nn

from lightning_sbr.data.prefixes import MAX_CLICKS, Pooling, Prefixes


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
        return self.q((self.key(keys) + query).sigmoid())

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
        return self.merge(torch.cat([self.attention(prefixes, clicks, last), last], dim=1))


class PriorityReadout(nn.Module):
    """STAMP's read-out: tanh(W_s (Σ_t a_t h_t + m)) * tanh(W_t h_n), where m is the mean click."""

    def __init__(self, dim: int, *, bias: bool = True) -> None:
        super().__init__()
        self.attention = AdditiveAttention(dim, queries=2, bias=bias)
        self.general = nn.Linear(dim, dim, bias=bias)
        self.current = nn.Linear(dim, dim, bias=bias)

    def forward(self, prefixes: Prefixes, clicks: Tensor) -> Tensor:
        last, mean = prefixes.last(clicks), prefixes.mean(clicks)  # [batch, dim]
        memory = self.attention(prefixes, clicks, last, mean) + mean
        return self.general(memory).tanh() * self.current(last).tanh()


class PositionReadout(nn.Module):
    """GCE-GNN's read-out: Σ_t a_t h_t, with the keys tanh(W [p_age ; h_t] + b).

    Args:
        query: How the clicks are pooled into the attention's query.
        positions: Without them, the keys are tanh(h_t).
        bias: Whether there is a b.
    """

    def __init__(
        self, dim: int, query: Pooling = "mean", *, positions: bool = True, bias: bool = True
    ) -> None:
        super().__init__()
        self.query = query
        self.attention = AdditiveAttention(dim)
        self.positions = nn.Embedding(MAX_CLICKS, dim) if positions else None
        if positions:
            self.merge = nn.Linear(2 * dim, dim, bias=bias)

    def start_positive(self) -> None:
        """For cosine scores, which see no length: a negative sum could not shrink through zero."""
        self.attention.q.weight.data.abs_()

    def forward(self, prefixes: Prefixes, clicks: Tensor) -> Tensor:
        keys = clicks
        if self.positions is not None:
            keys = self.merge(torch.cat([self.positions(prefixes.ages), clicks], dim=1))
        weights = self.attention.weights(prefixes, keys.tanh(), prefixes.pool(clicks, self.query))
        return prefixes.sum(weights * clicks)
