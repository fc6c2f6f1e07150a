"""How much more, or less, an item is clicked now than over the whole training period."""

import torch
from torch import Tensor

MEMORY = 0.15  # the share of all clicks over which a click's weight falls to 1 / e


def log_trends(clicks: Tensor, items: int) -> Tensor:
    """[items] From clicks in time order: the logarithm of recent over expected clicks.

    A network learns the average of the period. By Bayes' rule, adding this to its logits moves it
    to the period's end. One click more on both sides keeps rare items near 0.
    """
    weights = (-torch.linspace(1, 0, len(clicks), dtype=torch.float64) / MEMORY).exp()
    recent = clicks.bincount(weights, minlength=items)
    expected = clicks.bincount(minlength=items) * weights.mean()
    return (recent.log1p() - expected.log1p()).float()
