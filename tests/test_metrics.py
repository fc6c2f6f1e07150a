import pytest
import torch

from lightning_sbr import UserError
from lightning_sbr.metrics import HitRate, MeanReciprocalRank, RankingMetrics
from lightning_sbr.nn.ranking import ranks_in, top_k


def test_case_10_the_mean_is_over_examples_not_batches():
    metrics = RankingMetrics()
    metrics.update(torch.tensor([1, 4]))
    metrics.update(torch.tensor([21]))
    scores = {name: round(value.item(), 2) for name, value in metrics.compute().items()}
    assert scores == {"P@10": 66.67, "MRR@10": 41.67, "P@20": 66.67, "MRR@20": 41.67}


def test_rank_k_is_a_hit_and_the_next_is_not():
    assert HitRate(20)(torch.tensor([20, 21])) == 50
    assert MeanReciprocalRank(20)(torch.tensor([20, 21])) == 2.5


def test_case_10_a_constant_scorer_gains_nothing_from_ties():
    assert HitRate(20)(ranks_in(top_k(torch.zeros(100, 100), 20), torch.arange(100))) == 20


@pytest.mark.parametrize(("items", "place"), [(5, 3), (5000, 0), (5000, 2500), (5000, 4999)])
def test_case_10_a_nan_score_is_an_error(items, place):
    scores = torch.randn(3, items)
    scores[1, place] = torch.nan
    with pytest.raises(UserError, match="NaN"):
        top_k(scores, 20)


@pytest.mark.parametrize("k", [0, -1])
def test_case_10_k_must_be_positive(k):
    for refuse in (HitRate, MeanReciprocalRank, lambda k: top_k(torch.zeros(1, 5), k)):
        with pytest.raises(UserError, match="at least 1"):
            refuse(k)


@pytest.mark.parametrize("items", [1, 19, 640, 672, 673, 5000])
@pytest.mark.parametrize("k", [1, 20])
@pytest.mark.parametrize("kind", ["distinct", "ties", "extremes", "transposed"])
def test_top_k_is_a_stable_sort(items, k, kind):
    extremes = torch.tensor([-torch.inf, -1e-45, -0.0, 0.0, 1e-45, torch.inf])
    scores = {
        "distinct": torch.randn(9, items),
        "ties": (3 * torch.randn(9, items)).round() - 8,
        "extremes": extremes[(torch.rand(9, items) * torch.linspace(1, 5.01, 9)[:, None]).long()],
        "transposed": torch.randn(items, 9).T,
    }[kind]
    expected = [sorted(range(items), key=lambda i: -row[i])[:k] for row in scores.tolist()]
    assert top_k(scores, k).tolist() == expected
