import math

import polars as pl
import pytest
import torch

from lightning_sbr import train
from lightning_sbr.nn import Bonus, Logits, pairwise
from lightning_sbr.nn.sampling import NegativeSampler


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def slow_bpr_max(r, others):
    shares = [math.exp(o) / sum(map(math.exp, others)) for o in others]
    pairs = list(zip(shares, others, strict=True))
    return -math.log(sum(s * sigmoid(r - o) for s, o in pairs)) + sum(s * o * o for s, o in pairs)


SLOW = {
    "top1": lambda r, others: sum(sigmoid(o - r) + sigmoid(o * o) for o in others) / len(others),
    "bpr": lambda r, others: -sum(math.log(sigmoid(r - o)) for o in others) / len(others),
    "bpr_max": slow_bpr_max,
}


@pytest.mark.parametrize("name", SLOW)
@pytest.mark.parametrize("negatives", [[0, 4, 4, 2], [2]])
def test_sampled_losses_match_their_formulas_and_skip_the_target(name, negatives):
    bonus = Bonus(torch.tensor([0, 0, 1, 2]), torch.tensor([4, 2, 1, 0]), torch.randn(4))
    logits, targets = Logits(torch.randn(3, 2), torch.randn(6, 2), torch.randn(6), bonus), [2, 1, 5]
    expected = 0
    for scores, target in zip(logits.dense().tolist(), targets, strict=True):
        if others := [scores[item] for item in negatives if item != target]:
            expected += SLOW[name](scores[target], others) / 3
    loss = pairwise.sampled_loss(
        getattr(pairwise, name), logits, *map(torch.tensor, (targets, negatives))
    )
    assert loss.item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("power", "shares"), [(0, [1, 1, 1, 1]), (0.5, [1, 1, 3, 1]), (1, [1, 1, 9, 1])]
)
def test_negatives_follow_popularity(power, shares):
    drawn = NegativeSampler(torch.tensor([0, 1, 9, 0]), power)(20_000)
    expected = [share / sum(shares) for share in shares]
    assert (drawn.bincount(minlength=4) / 20_000).tolist() == pytest.approx(expected, abs=0.015)


def test_each_optimiser_takes_its_own_way_down(quick):
    losses = set()
    for name, lr in {
        "adam": 0.01,
        "sgd": 0.1,
        "momentum": 0.1,
        "rmsprop": 0.01,
        "adagrad": 0.01,
    }.items():
        run = train(
            "srgnn",
            **quick,
            select=False,
            test=False,
            optimizer={"name": name, "lr": lr},
            **{"model.dim": 16},
        )
        first, second = pl.read_csv(run.curves_file)["loss"]
        assert second < first
        losses.add(second)
    assert len(losses) == 5


def test_dsetrecs_rate_falls_in_the_papers_steps(quick):
    options = quick | {"trainer.max_epochs": 4, "optimizer.decay_every": 1, "model.dim": 8}
    rates = pl.read_csv(train("dsetrec", **options, select=False).curves_file)["lr"]
    assert rates.to_list() == pytest.approx([1e-4, 5e-5, 1e-5, 1e-5])
