"""P@K and MRR@K, in percent, from the targets' ranks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric, MetricCollection

from lightning_sbr.errors import UserError


class RankMetric(Metric):
    """The mean over examples of a gain that depends on the target's rank, and is 0 beyond K.

    Only a count per rank is kept, so the result is the same for any batching and any number of
    processes.
    """

    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    counts: Tensor  # [k + 1] the last entry counts every rank beyond k

    def __init__(self, k: int) -> None:
        super().__init__()
        if k < 1:
            raise UserError(f"K must be at least 1, not {k}.")
        self.k = k
        self.add_state("counts", torch.zeros(k + 1, dtype=torch.int64), dist_reduce_fx="sum")

    def gain(self, ranks: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, ranks: Tensor) -> None:
        """Count a batch of ranks, which start from 1."""
        places = ranks.clamp(max=self.k + 1) - 1
        self.counts = self.counts.index_add(0, places, torch.ones_like(places))

    def compute(self) -> Tensor:
        ranks = torch.arange(1, self.k + 1, dtype=torch.float64, device=self.counts.device)
        return 100 * (self.counts[:-1] * self.gain(ranks)).sum() / self.counts.sum()


class HitRate(RankMetric):
    """What the papers call P@K: the share of targets in the top K. True precision is K times less.

    >>> round(HitRate(20)(torch.tensor([1, 4, 21])).item(), 2)
    66.67
    """

    def gain(self, ranks: Tensor) -> Tensor:
        return torch.ones_like(ranks)


class MeanReciprocalRank(RankMetric):
    """MRR@K.

    >>> round(MeanReciprocalRank(20)(torch.tensor([1, 4, 21])).item(), 2)
    41.67
    """

    def gain(self, ranks: Tensor) -> Tensor:
        return 1 / ranks


class RankingMetrics(MetricCollection):
    """P@K and MRR@K for several K."""

    def __init__(self, ks: Iterable[int] = (10, 20)) -> None:
        kinds = {"P": HitRate, "MRR": MeanReciprocalRank}
        self.ks = sorted(ks)
        metrics: dict[str, Metric | MetricCollection] = {
            f"{name}@{k}": kind(k) for k in self.ks for name, kind in kinds.items()
        }
        super().__init__(metrics, compute_groups=False)
        self.names = list(metrics)  # in the papers' order; the collection sorts its own keys


def merit(scores: Mapping[str, Any], names: Sequence[str]) -> float:
    """One number for several metrics: their geometric mean, in which equal relative gains tie."""
    return float(math.prod(float(scores[name]) for name in names) ** (1 / len(names)))
