"""From settings to the loss and the optimiser that they name."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn, optim

from lightning_sbr.nn import pairwise
from lightning_sbr.nn.logits import Logits
from lightning_sbr.nn.sampling import NegativeSampler, sampled_softmax
from lightning_sbr.nn.softmax import CrossEntropy
from lightning_sbr.settings import LossSettings, OptimizerSettings


class Criterion:
    """A batch's mean loss."""

    def __init__(self, settings: LossSettings) -> None:
        self.settings = settings
        dtype = None if settings.precision == "auto" else getattr(torch, settings.precision)
        smoothing = settings.label_smoothing if settings.name == "cross_entropy" else 0.0
        self.cross_entropy = CrossEntropy(smoothing, dtype)
        self.sampler: NegativeSampler | None = None

    def __call__(self, logits: Logits, targets: Tensor, popularity: Tensor) -> Tensor:
        settings = self.settings
        if settings.name == "cross_entropy":
            return self.cross_entropy(logits, targets)
        if self.sampler is None or self.sampler.popularity is not popularity:  # refitted or moved
            self.sampler = NegativeSampler(popularity, settings.popularity_power)
        if settings.name == "sampled_softmax":
            draws, smoothing = settings.negatives, settings.label_smoothing
            return sampled_softmax(
                logits, targets, self.sampler, draws, self.cross_entropy, smoothing
            )
        losses: dict[str, pairwise.Pairwise] = {
            "top1": pairwise.top1,
            "bpr": pairwise.bpr,
            "bpr_max": partial(pairwise.bpr_max, penalty=settings.score_penalty),
        }
        negatives = self.sampler(settings.negatives)
        return pairwise.sampled_loss(losses[settings.name], logits, targets, negatives)


def make_optimizer(
    settings: OptimizerSettings, weights: list[nn.Parameter], tables: Sequence[nn.Parameter] = ()
) -> optim.Optimizer:
    """`tables` are those of the `weights` that learn at the `table_rate`."""
    groups: list[dict[str, Any]] = [{"params": weights}]
    if settings.table_rate != 1:
        groups = [
            {"params": [each for each in weights if not any(each is table for table in tables)]},
            {"params": list(tables), "lr": settings.lr * settings.table_rate},
        ]
    kinds: dict[str, Any] = {
        "adam": partial(optim.Adam, eps=settings.epsilon, fused=True),
        "sgd": partial(optim.SGD, fused=True),
        "momentum": partial(optim.SGD, momentum=0.9, fused=True),
        "rmsprop": optim.RMSprop,
        "adagrad": partial(optim.Adagrad, fused=weights[0].is_cpu),
    }
    return kinds[settings.name](groups, lr=settings.lr, weight_decay=settings.weight_decay)
