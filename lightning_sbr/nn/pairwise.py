"""Losses that compare the target's score with those of sampled negatives."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from lightning_sbr.nn.logits import Logits

# Each takes the targets' scores [batch, 1], the negatives' [batch, n], and which of those count
# [batch, n]: a negative that happens to be the row's own target does not. It gives [batch].
Pairwise = Callable[[Tensor, Tensor, Tensor], Tensor]


def top1(target: Tensor, negatives: Tensor, counted: Tensor) -> Tensor:
    """mean_j [sigmoid(r_j - r) + sigmoid(r_j²)] (Hidasi et al., 2016)."""
    return _mean((negatives - target).sigmoid() + negatives.square().sigmoid(), counted)


def bpr(target: Tensor, negatives: Tensor, counted: Tensor) -> Tensor:
    """mean_j -log sigmoid(r - r_j) (Rendle et al., 2009)."""
    return _mean(-F.logsigmoid(target - negatives), counted)


def bpr_max(target: Tensor, negatives: Tensor, counted: Tensor, penalty: float = 1.0) -> Tensor:
    """-log Σ_j s_j sigmoid(r - r_j) + penalty Σ_j s_j r_j², where s is the negatives' softmax."""
    log_shares = negatives.masked_fill(~counted, -1e30).log_softmax(1)
    ranking = -(log_shares + F.logsigmoid(target - negatives)).logsumexp(1)
    return (ranking + penalty * (log_shares.exp() * negatives.square()).sum(1)) * counted.any(1)


def _mean(losses: Tensor, counted: Tensor) -> Tensor:
    return (losses * counted).sum(1) / counted.sum(1).clamp(min=1)


def sampled_loss(loss: Pairwise, logits: Logits, targets: Tensor, negatives: Tensor) -> Tensor:
    """The batch's mean loss against `negatives`, items that all its rows share."""
    target, others = logits.at(targets, negatives)
    return loss(target, others, targets[:, None] != negatives).mean()
