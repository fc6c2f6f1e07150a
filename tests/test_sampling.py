"""The sampled softmax, updates of touched rows, and what `scoring` puts around an encoder."""

import math
import shlex
from contextlib import nullcontext

import polars as pl
import pytest
import torch
import torch.nn.functional as F
from lightning import Trainer
from torch import nn

from lightning_sbr import Run, train
from lightning_sbr.callbacks import AverageWeights
from lightning_sbr.data import Catalogue, Demo, Sessions
from lightning_sbr.data.batches import Batches
from lightning_sbr.models import MODELS, NARM, STAMP, GRU4Rec, NeuralModel, RepeatAttn
from lightning_sbr.nn import Bonus, Logits
from lightning_sbr.nn.cosine import unit
from lightning_sbr.nn.learning import make_optimizer
from lightning_sbr.nn.sampling import NegativeSampler, sampled_softmax
from lightning_sbr.nn.softmax import CrossEntropy
from lightning_sbr.nn.table import ItemTable
from lightning_sbr.nn.touched import touched_rows
from lightning_sbr.nn.trend import log_trends
from lightning_sbr.settings import LossSettings, OptimizerSettings, ScoringSettings

EVERYTHING = ScoringSettings(cosine=9, dropout=0.2, repeat_bonus=True, categories=True)


def problem(items):
    leaves = [
        torch.randn(*shape, requires_grad=True) for shape in ((3, 4), (items, 4), (items,), (4,))
    ]
    bonus = Bonus(torch.tensor([0, 0, 0, 2]), torch.tensor([1, 3, 3, 0]), leaves[3])
    return Logits(*leaves[:3], bonus), torch.tensor([3, 2, 5]), leaves


def sampled(logits, targets, sampler, draws, smoothing=0.0):
    return sampled_softmax(
        logits, targets, sampler, draws, CrossEntropy(dtype=torch.float32), smoothing
    )


@pytest.mark.parametrize("smoothing", [0.0, 0.3])
def test_a_sample_of_everything_is_the_full_softmax(smoothing):
    logits, targets, leaves = problem(7)
    actual = sampled(logits, targets, NegativeSampler(torch.arange(7), 0.5), 2000, smoothing)
    expected = F.cross_entropy(logits.dense(), targets, label_smoothing=smoothing)
    torch.testing.assert_close(
        *([loss, *torch.autograd.grad(loss, leaves)] for loss in (actual, expected))
    )


def test_a_small_sample_matches_the_formula():
    logits, targets, _ = problem(9)
    clicks = torch.arange(1, 10)
    sampler = NegativeSampler(clicks, 1)
    torch.manual_seed(3)
    drawn = set(sampler(5).tolist())
    expected = 0
    for scores, target, bonused in zip(
        logits.dense().tolist(), targets.tolist(), [{1, 3}, set(), {0}], strict=True
    ):
        chance = {i: 1 if i in bonused else 1 - (1 - (i + 1) / 45) ** 5 for i in range(9)}
        weights = {i: math.exp(scores[i]) / chance[i] for i in drawn | bonused | {target}}
        expected -= math.log(weights[target] / sum(weights.values())) / 3
    torch.manual_seed(3)
    assert sampled(logits, targets, sampler, 5).item() == pytest.approx(expected, rel=1e-5)


def test_the_correction_recovers_the_true_distribution():
    truth = torch.arange(5.0, 45)
    bias = torch.zeros(40, requires_grad=True)
    sampler, optimizer = NegativeSampler(truth, 1), torch.optim.Adam([bias], 0.02)
    for _ in range(300):
        optimizer.zero_grad()
        logits = Logits(torch.zeros(500, 1), torch.zeros(40, 1), bias)
        sampled(logits, truth.multinomial(500, True), sampler, 20).backward()
        optimizer.step()
    assert (bias.softmax(0) - truth / truth.sum()).abs().sum() < 0.15  # a uniform guess is 0.41 off


@pytest.mark.parametrize("name", ["adam", "sgd", "momentum", "rmsprop", "adagrad"])
def test_touched_rows_move_as_in_a_table_of_their_own_and_no_others_move(name):
    whole = nn.Parameter(torch.randn(6, 3))
    before, part = whole.detach().clone(), nn.Parameter(whole.detach()[[1, 4]])
    settings = OptimizerSettings(name, lr=0.1, weight_decay=0.5)
    sparse, dense = (make_optimizer(settings, [weight]) for weight in (whole, part))
    for _ in range(3):
        F.embedding(torch.tensor([4, 1, 4]), whole, sparse=True).sin().sum().backward()
        with touched_rows(whole, sparse):
            sparse.step()
        dense.zero_grad()
        part[[1, 0, 1]].sin().sum().backward()
        dense.step()
    before[[1, 4]] = part.detach()
    torch.testing.assert_close(whole.detach(), before)


@pytest.mark.parametrize("model", ["gru4rec", "fpmc"])  # FPMC has nothing but tables
@pytest.mark.parametrize("loss", ["cross_entropy", "sampled_softmax"])
def test_the_table_rate_lengthens_the_steps_of_item_tables_alone(model, loss, quick):
    options = quick | {"select": False, "test": False, "loss.name": loss}
    options |= {"trainer.max_epochs": 1, "trainer.limit_train_batches": 1, "optimizer.lr": 0.1}
    slow, usual, fast = (
        train(model, **options, **{"optimizer.table_rate": rate}).load_model()
        for rate in (0.5, 1.0, 3.0)
    )
    for name, weight in usual.named_parameters():
        half_step = weight - slow.get_parameter(name)
        owner = usual.get_submodule(name.rpartition(".")[0])
        assert half_step.any() == isinstance(owner, ItemTable)
        torch.testing.assert_close(fast.get_parameter(name), weight + 4 * half_step)


def test_sampled_training_on_two_processes_is_that_on_one(python):
    """The sample is all items, so that the processes' own random numbers do not matter."""
    options = shlex.split(
        "--model repeatattn --model.dim 8 --data.sessions 100 --data.items 20 --batch_size 64"
        " --loss.name sampled_softmax --loss.negatives 5000 --scoring.dropout 0"
        " --loss.precision float32"  # bfloat16 rounds a half batch's gradient differently
        " --optimizer.name momentum --optimizer.lr 0.1 --trainer.gradient_clip_val 1"
        " --select false --test false --trainer.max_epochs 1 --trainer.accelerator cpu"
        " --wandb.mode disabled"
    )
    python("-m", "lightning_sbr", "train", *options, "--trainer.devices", 2, "--out", "two")
    one = train("repeatattn", arguments=options[2:]).load_model()
    torch.testing.assert_close(
        Run("two").load_model().state_dict(), one.state_dict(), atol=1e-4, rtol=1e-3
    )


def test_only_tuned_samples_unasked_and_says_so(capsys, quick):
    options = quick | {"data": {"name": "demo", "sessions": 40, "items": 20_001}, "model.dim": 4}
    for recipe, sampling in (("paper", False), ("tuned", True)):
        model = train("stamp", **options, recipe=recipe, select=False, test=False).load_model()
        assert ("the softmax is sampled" in capsys.readouterr().err) == sampling
        assert bool(model.scoring.cosine) == sampling


def test_unit_is_normalize():
    vectors = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(unit(vectors), F.normalize(vectors))
    assert torch.autograd.gradcheck(unit, vectors)


@pytest.mark.parametrize("name", ["srgnn", "dsetrec", "dhcn"])
def test_both_softmaxes_train_the_scores_that_are_ranked(name, demo):
    model = MODELS[name](demo.catalogue, dim=8)
    model.score_with(EVERYTHING)
    model.prepare(demo.train)
    nn.init.normal_(model.items.categories.weight)
    prefixes, targets, *_ = next(iter(Batches(demo.train, 50, seed=0)))
    expected = F.cross_entropy(model.eval().score(prefixes), targets)
    weights = [model.items.weight, model.items.categories.weight, model.repeat_bonus.item.weight]
    gradients = torch.autograd.grad(expected, weights)
    for loss in ("cross_entropy", "sampled_softmax"):
        model.learn_with(
            OptimizerSettings(), LossSettings(loss, precision="float32", negatives=5000)
        )
        actual = model.loss(prefixes, targets)
        found = [gradient.to_dense() for gradient in torch.autograd.grad(actual, weights)]
        torch.testing.assert_close([actual, *found], [expected, *gradients], atol=1e-4, rtol=1e-3)


def test_scores_are_cosines_with_a_bonus_on_clicked_items_only(demo):
    model, prefixes = RepeatAttn(demo.catalogue, 8).eval(), demo.catalogue.prefixes([[3, 5, 3]])
    cosines = F.cosine_similarity(model.encode(prefixes), model.items.whole())
    bonus = model.score(prefixes)[0] - model.scoring.cosine * cosines
    assert (bonus.abs() > 1e-4).nonzero().flatten().tolist() == [3, 5]


def test_one_cycle_spans_the_most_epochs_in_both_stages(quick):
    options = quick | {"trainer.max_epochs": 3, "optimizer.schedule": "one_cycle", "model.dim": 4}
    curves = pl.read_csv(train("stamp", **options, min_gain=100).curves_file)
    select, refit = (curves.filter(stage=stage)["lr"].to_list() for stage in ("select", "refit"))
    done = [(epoch - 0.25) / 3 for epoch in (1, 2, 3)]  # at the second of two steps
    assert select == pytest.approx(
        [3e-3 * math.cos(math.pi / 2 * (d - 0.1) / 0.9) ** 2 for d in done]
    )
    assert refit == select[:1]


def test_an_epoch_ends_on_its_mean_weights():
    class Recording(RepeatAttn):
        def on_before_zero_grad(self, optimizer):
            seen.append(self.items.weight.detach().clone())

    data, ends = Demo(sessions=100, items=20, validate=False), []
    for callbacks in ([], [AverageWeights(0.5)]):
        torch.manual_seed(0)
        model, seen = Recording(data.catalogue, 4), []
        quiet = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
        Trainer(max_epochs=1, limit_train_batches=3, callbacks=callbacks, **quiet).fit(model, data)
        ends.append(model.items.weight.detach())
    torch.testing.assert_close(ends[1], (seen[2] + ends[0]) / 2)  # after steps two and three


@pytest.mark.parametrize("kind", [GRU4Rec, NARM])
def test_one_pass_over_sessions_gives_each_prefixs_own_scores(kind, demo):
    batches = list(Batches(demo.train, 64, seed=0, shuffle="sessions"))
    assert sorted(torch.cat([batch.examples for batch in batches])) == list(
        range(demo.train.num_examples)
    )
    prefixes, model = batches[1].prefixes, kind(demo.catalogue).eval()
    assert len(prefixes.trunks()[0].items) < len(prefixes.items) / 2
    lists = [part.tolist() for part in prefixes.items.split(prefixes.lengths.tolist())]
    alone = torch.cat([model.score(demo.catalogue.prefixes([each])) for each in lists])
    torch.testing.assert_close(model.score(prefixes), alone)


@pytest.mark.parametrize(
    "name", [name for name, kind in MODELS.items() if issubclass(kind, NeuralModel)]
)
def test_a_step_never_reads_a_value_from_its_device(name, demo, monkeypatch):
    """The meta device has shapes and no values, so whatever would make a GPU wait fails on it."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which it lacks
    model = MODELS[name](demo.catalogue, dim=8)
    model.score_with(EVERYTHING)
    model.learn_with(OptimizerSettings(), LossSettings(precision="float32", label_smoothing=0.1))
    model.prepare(demo.train)
    prefixes, targets, *_ = next(iter(Batches(demo.train, 20, seed=0)))
    model.to("meta").loss(prefixes.to("meta"), targets.to("meta")).backward()
    assert model.items.weight.grad.is_meta


def test_trends_raise_what_is_clicked_lately_and_leave_training_alone():
    sessions = Sessions.from_lists([[0, 2]] * 50 + [[1, 2]] * 50)
    trends = log_trends(sessions.items, 4)
    # Clicks 0 to 199 weigh exp(-(199 - n) / 199 / 0.15), 0.1516 on average.
    recent = sum(math.exp(-(199 - n) / 199 / 0.15) for n in range(100, 200, 2))
    assert trends[1] == pytest.approx(math.log((recent + 1) / (50 * 0.1516 + 1)), abs=1e-3)
    assert trends[0] < -1
    assert abs(trends[2]) < 0.02
    assert trends[3] == 0

    batch, outcomes = next(iter(Batches(sessions, 4))), []
    for trend in (0.0, 0.5):
        torch.manual_seed(0)
        model = STAMP(Catalogue(list("abcd"))).eval()
        model.score_with(ScoringSettings(trend=trend))
        model.prepare(sessions)
        outcomes.append((model.score(batch.prefixes), model.loss(batch.prefixes, batch.targets)))
    (plain, loss), (trending, same_loss) = outcomes
    torch.testing.assert_close(trending - plain, 0.5 * trends.expand(4, -1))
    assert loss == same_loss
