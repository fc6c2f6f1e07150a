"""VSTAN against a slow reference, and the reranker's stages."""

import math
import random
from collections import Counter

import pytest
import torch
from lightning import Trainer

from lightning_sbr import Recommender, Run, UserError, evaluate, resume, train
from lightning_sbr.config import resolve
from lightning_sbr.data import Catalogue, Demo, Sessions
from lightning_sbr.models import SPOP, VSTAN, RepeatAttn, Rerank
from lightning_sbr.models.evidence import Evidence
from lightning_sbr.stages import build_model


def slow_vstan(sessions, prefix, items, model):
    def ages(clicks):
        return {item: len(clicks) - 1 - place for place, item in enumerate(clicks)}

    own, newest_first = ages(prefix), [ages(session) for session in reversed(sessions)]
    weights = {item: math.exp(-model.click_decay * age) for item, age in own.items()}
    norm, shared = math.hypot(*weights.values()), {}
    for item in own:
        for n in [n for n, session in enumerate(newest_first) if item in session][: model.sample]:
            shared.setdefault(n, []).append(item)
    similarity = {
        n: sum(map(weights.get, common))
        / norm
        / math.sqrt(len(newest_first[n]))
        * math.exp(-model.session_decay * n / len(sessions))
        for n, common in shared.items()
    }
    scores, holders = [0.0] * items, Counter(item for session in newest_first for item in session)
    for n in sorted(similarity, key=lambda n: -similarity[n])[: model.neighbours]:
        pivot, session = min(shared[n], key=own.get), newest_first[n]
        for item, age in session.items():
            decay = model.shared_decay * own[pivot] + model.distance_decay * abs(
                age - session[pivot]
            )
            rarity = 1 + model.idf * math.log(len(sessions) / holders[item])
            scores[item] += similarity[n] * math.exp(-decay) * rarity
    return scores


def random_sessions(count, seed, items=15):
    draw = random.Random(seed)
    starts = [draw.randrange(items) for _ in range(count)]
    return [[(s + draw.randrange(4)) % items for _ in range(draw.randint(2, 7))] for s in starts]


@pytest.mark.parametrize(("neighbours", "sample"), [(500, 500), (5, 500), (7, 4)])
def test_vstan_matches_a_slow_reference(neighbours, sample):
    sessions, prefixes = random_sessions(60, 0), [*random_sessions(9, 1), [15]]
    model = VSTAN(Catalogue(list(map(str, range(16)))), neighbours, sample)
    model.prepare(Sessions.from_lists(sessions))
    expected = torch.tensor([slow_vstan(sessions, prefix, 16, model) for prefix in prefixes])
    torch.testing.assert_close(model.score(model.catalogue.prefixes(prefixes)), expected)


def test_the_evidence_on_a_worked_example():
    catalogue = Catalogue(list("abcd"), torch.tensor([0, 0, 1, 1]))
    evidence = Evidence(catalogue)
    evidence.count(Sessions.from_lists([[0, 1, 0, 2], [0, 1], [3, 3]]))
    features = evidence(catalogue.prefixes([[0, 2, 0]]), torch.tensor([[1, 2, 0, 3]]))
    expected = {
        "in_prefix": [0, 1, 2, 0],
        "in_prefix_decayed": [0, 0.7, 1.49, 0],
        "recency": [0, 0.5, 1, 0],
        "followed_last_here": [0, 1, 0, 0],
        "follows_last": [2 / 4, 1 / 4, 0, 0],  # a has three clicks, and one is added
        "precedes_last": [1 / 4, 0, 0, 0],
        "follows_itself": [0, 0, 0, 1 / 3],
        "repeated": [0, 0, 1 / 4, 1 / 3],
        "last_category": [1, 0, 1, 0],
        "category_share": [2 / 3, 1 / 3, 2 / 3, 1 / 3],
    }
    for name, values in expected.items():
        assert features[name][0].tolist() == pytest.approx(values), name


def test_under_a_plain_trainer_the_trees_mend_a_weak_first_stage():
    data = Demo(sessions=1500, items=50)
    model = Rerank(data.catalogue, SPOP(data.catalogue), candidates=40, trees=30)
    trainer = Trainer(logger=False, enable_checkpointing=False, accelerator="cpu", max_epochs=1)
    trainer.fit(model, datamodule=data)
    (first,), (both,) = (trainer.test(each, datamodule=data) for each in (model.first, model))
    assert both["test/MRR@20"] > first["test/MRR@20"] + 10

    prefixes = data.catalogue.prefixes([[3, 4]])
    orders = [each.score(prefixes)[0].argsort(descending=True) for each in (model.first, model)]
    assert torch.equal(orders[0][40:], orders[1][40:])


@pytest.mark.parametrize("model", ["ssgnn", "gcegnn", "dhcn"])
def test_a_tuned_sum_of_clicks_starts_out_towards_them(model):
    data = Demo(sessions=200, items=50)
    for seed in range(5):
        settings = resolve({"model": model, "recipe": "tuned", "seed": seed})
        built = build_model(settings, data.catalogue).eval()
        built.prepare(data.train_sessions)
        vectors = built.encode(data.catalogue.prefixes([[item] for item in range(20)]))
        assert (vectors * built.table[:20]).sum(1).min() > 0


def test_repeatattn_on_its_own_scores_as_the_recipe_does():
    assert RepeatAttn.default_scoring == resolve({"model": "srgnn", "recipe": "tuned"}).scoring


@pytest.fixture
def options(quick):
    return quick | {"model": {"name": "rerank", "candidates": 10, "trees": 5}, "first.dim": 8}


def test_changing_the_test_data_changes_nothing_that_is_fitted(options, write_split):
    sessions = random_sessions(600, 0)
    test = random_sessions(50, 1)
    others = [[(item * 7 + 3) % 15 for item in reversed(session)] for session in test[:20]]
    runs = [
        train(**options | {"data": write_split(sessions, each, name=str(n))})
        for n, each in enumerate([test, others])
    ]
    one, other = (torch.load(run.model_file, weights_only=True)["state_dict"] for run in runs)
    torch.testing.assert_close(one, other, rtol=0, atol=0)
    assert b"split_feature" in one["trees.text"].numpy().tobytes()
    assert runs[0].results["test"] != runs[1].results["test"]


def test_each_part_learns_from_its_own_slice(options, monkeypatch):
    seen, lists = [], Rerank.lists

    def recording(self, sessions):
        seen.append((int(self.popularity.sum()), sessions))
        return lists(self, sessions)

    monkeypatch.setattr(Rerank, "lists", recording)
    run, data = train(**options, select=False), Demo(sessions=200, items=50)
    data.for_reranker = True
    earlier, latest = data.held_out
    assert 0.2 < latest.num_examples / data.split.train.num_examples <= 0.3
    assert [clicks for clicks, _ in seen] == [len(earlier.items)] * 2
    assert torch.equal(Sessions.join([part for _, part in seen]).items, latest.items)
    assert run.results["validation"]["examples"] == seen[1][1].num_examples
    assert run.load_model().popularity.sum() == len(data.split.train.items)


def test_a_run_that_is_stopped_while_refitting_keeps_its_trees(options, monkeypatch):
    options |= {"first": "custom_models.Dropping", "batch_size": 100, "data.sessions": 1000}
    whole = train(**options)
    monkeypatch.setenv("INTERRUPT", f"SIGINT refit {whole.results['epochs'] - 1}")
    with pytest.raises(KeyboardInterrupt):
        train(**options, out="cut")
    monkeypatch.delenv("INTERRUPT")
    assert resume("cut").results["test"] == whole.results["test"] == evaluate("cut")
    assert torch.equal(Run("cut").load_model().trees.text, whole.load_model().trees.text)


def test_a_checkpoint_imports_no_first_stage(options):
    run = train(**options | {"trainer.max_epochs": 1})
    content = torch.load(run.model_file, weights_only=True)
    torch.save(content | {"first": {"name": "stowaway.First"}}, run.model_file)
    with pytest.raises(UserError, match=r"--model stowaway\.First"):
        Recommender.load(run.folder)
