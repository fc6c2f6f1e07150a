import json
import random
import shutil
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import torch

from lightning_sbr import Recommender, UserError, evaluate, train
from lightning_sbr.data import Catalogue
from lightning_sbr.models import Model

QUIET = {"wandb.mode": "disabled", "trainer.accelerator": "cpu"}


def log_of(sessions, first=0):
    rows = [
        (f"s{n}", item, 1_700_000_000 + 100 * n + step, item[:1])
        for n, session in enumerate(sessions, first)
        for step, item in enumerate(session)
    ]
    return pl.DataFrame(rows, schema=["session", "item", "time", "category"], orient="row")


def walks(count, seed):
    draw = random.Random(seed)
    starts = [draw.randrange(40) for _ in range(count)]
    return [[f"{(s + draw.randrange(4)) % 40}x" for _ in range(draw.randint(2, 6))] for s in starts]


class Fixed(Model):
    def score(self, prefixes):
        return torch.tensor([5.0, 3, 4, 2, 1]).expand(len(prefixes), -1) + prefixes.lengths[:, None]


@pytest.fixture
def fixed():
    model = Fixed(Catalogue(list("abcde")))
    model.popularity = torch.tensor([1, 2, 3, 9, 4])
    return Recommender(model)


def test_case_1_a_moved_run_answers_in_the_users_ids(sbr, python):
    ids = ["007", "7", "NA", "Größe-M"]
    log_of([ids] * 200).write_csv("clicks.csv")
    assert (
        sbr(
            "train",
            "--data",
            "clicks.csv",
            "--out",
            "run",
            "--wandb.mode",
            "disabled",
            "--trainer.max_epochs",
            3,
        )[0]
        == 0
    )
    shutil.move("run", "moved")
    shutil.rmtree("cache")
    Path("clicks.csv").unlink()
    answer = json.loads(
        python("-m", "lightning_sbr", "recommend", "moved", "-k", 2, "007", "--json").stdout
    )
    assert [len(answer["items"]), answer["items"][0]["item"]] == [2, "7"]

    recommender = Recommender.load("moved")
    assert sorted(recommender.recommend(["007"], 100).items) == sorted(ids)
    sessions = [["007"], ["7", "gone", "NA"], ["gone"], ids]
    log_of(sessions).sample(fraction=1, shuffle=True, seed=0).write_csv("visitors.csv")
    answers = json.loads(sbr("recommend", "moved", "--sessions", "visitors.csv", "--json")[1])
    for session, answer in zip(sessions, sorted(answers, key=lambda a: a["session"]), strict=True):
        alone = recommender.recommend(session)
        assert [each["item"] for each in answer["items"]] == alone.items
        assert [each["score"] for each in answer["items"]] == pytest.approx(alone.scores, abs=1e-4)
        assert (answer["unknown"], answer["fallback"]) == (alone.unknown, alone.fallback)


def test_case_11_filters_come_before_the_cut(fixed):
    assert fixed.recommend(["a", "b"], 2).items == ["a", "c"]
    filters = {"exclude_seen": True, "allowed": {"a", "b", "d", "e", "other"}}
    assert fixed.recommend(["a", "b"], 2, **filters).items == ["d", "e"]
    assert fixed.recommend_all(log_of([["a", "b"], ["d"]]), 9, **filters)["items"].to_list() == [
        ["d", "e"],
        ["a", "b", "e"],
    ]
    assert fixed.recommend(["a"], allowed=[]).items == []
    assert "a" not in fixed.recommend(["a"] + ["b"] * 500, exclude_seen=True).items
    with pytest.raises(UserError, match="at least 1"):
        fixed.recommend(["a"], 0)


def test_case_12_unknown_items_are_reported_and_end_no_batch(fixed):
    known, mixed = fixed.recommend(["a"]), fixed.recommend(["a", "NEW"])
    assert (mixed.scores, mixed.unknown, mixed.fallback) == (known.scores, ["NEW"], False)
    for session in (["NEW"], []):
        answer = fixed.recommend(session, 2)
        assert (answer.items, answer.unknown, answer.fallback) == (["d", "e"], session, True)
    lists = pl.DataFrame({"items": [["a", "NEW"], ["NEW"], []]})
    rows = pl.DataFrame({"session": [1, 1, 2, 3], "item": ["a", "NEW", "NEW", None]})
    answered = lists.rename({"items": "item_id_list"}).with_columns(item_id=pl.lit("e"))
    for table in (lists, pd.DataFrame(lists.to_dict(as_series=False)), answered, rows):
        assert fixed.recommend_all(table, 1).drop("scores").rows() == [
            ("1", ["a"], ["NEW"], False),
            ("2", ["d"], ["NEW"], True),
            ("3", ["d"], [], True),
        ]


def test_sessions_that_count_per_visitor_are_each_answered_and_drops_are_told(fixed, capsys):
    rows = pl.DataFrame({"user": list("uvww"), "session": [1, 1, 1, None], "item": list("abcd")})
    assert fixed.recommend_all(rows)["session"].to_list() == ["u/1", "v/1", "w/1"]
    assert "dropped 1 rows: rows without a session" in capsys.readouterr().err


def test_a_visitor_is_answered_for_the_latest_visit(fixed):
    visits = pl.DataFrame({"user": ["u"] * 3, "item": ["b", "c", "a"], "time": [0, 1, 9000]})
    assert fixed.recommend_all(visits, 1, exclude_seen=True)["items"].to_list() == [["c"]]


def test_continuing_a_session_is_dsetrecs_generation():
    run = train(
        {"name": "dsetrec", "dim": 8}, log_of(walks(50, 0)), **QUIET, trainer={"max_epochs": 1}
    )
    recommender = Recommender.load(run.folder)
    ids, model = recommender.catalogue.ids, recommender.model
    generated = model.generate(model.catalogue.prefixes([[3, 1]]), 4)[0]
    assert recommender.continue_session([ids[3], ids[1]], 4).items == [ids[n] for n in generated]
    assert len(recommender.continue_session([ids[3]], 10**9).items) == len(ids) - 1


@pytest.mark.parametrize("model", ["srmgnn", "itemknn", "rerank"])
def test_metrics_recomputed_from_recommendations_equal_the_evaluators(model, sbr):
    run = train(model, log_of(walks(300, 0)), **QUIET, trainer={"max_epochs": 1}, ks=[5])
    later = [*walks(30, 1), ["1x", "new", "2x"]]
    log_of(later, first=300).write_csv("later.csv")
    scores = json.loads(sbr("evaluate", run.folder, "--data", "later.csv", "--json")[1])

    later[-1].remove("new")
    examples = [(clicks[:n], clicks[n]) for clicks in later for n in range(1, len(clicks))]
    log_of([prefix for prefix, _ in examples]).write_parquet("prefixes.parquet")
    sbr("recommend", run.folder, "--sessions", "prefixes.parquet", "-k", 5, "--out", "top.parquet")
    top = pl.read_parquet("top.parquet")
    ranks = {(session, item): rank for session, item, rank in top["session", "item", "rank"].rows()}
    gains = [
        1 / ranks[key] for n, (_, item) in enumerate(examples) if (key := (f"s{n}", item)) in ranks
    ]
    assert scores == {
        "P@5": pytest.approx(100 * len(gains) / len(examples), abs=1e-3),
        "MRR@5": pytest.approx(100 * sum(gains) / len(examples), abs=1e-3),
        "examples": len(examples),
        "unscored_targets": 1,
    }


def test_evaluating_on_a_log_reads_it_as_the_runs_own_was_read(capsys):
    def renamed(sessions, first):
        return log_of(sessions, first).rename({"item": "thing"})

    renamed(walks(100, 0), 0).write_csv("clicks.csv")
    run = train("rules", {"name": "clicks.csv", "item": "thing"}, **QUIET)
    assert evaluate(run.folder, "clicks.csv") == run.results["test"]  # not its training sessions
    Path("clicks.csv").unlink()
    assert evaluate(run.folder, renamed([["1x", "2x", "3x"]], 100))["examples"] == 2
    assert "flatter" not in capsys.readouterr().err
    evaluate(run.folder, renamed([["1x", "2x"]], 5))
    assert "flatter" in capsys.readouterr().err
    with pytest.raises(UserError, match="Its items are like 'p'"):
        evaluate(run.folder, renamed([["p", "q"]], 100))


def test_ids_stay_text_in_tables_and_spreadsheets(sbr):
    ids = ["=A1", "[red]x", "-5", "\x1b[2Jboo", ":smile:"]
    run = train("rules", log_of([ids] * 30), **QUIET).folder
    _, table, notes = sbr("recommend", run, "[bold]new", "--", "-5")
    assert all(item in table for item in ("=A1", "[red]x", r"\x1b[2Jboo", ":smile:"))
    assert "[bold]new" in notes

    Path("stock.txt").write_text("=A1\n-5\n")
    assert sbr("recommend", run, "=A1", "--allowed", "stock.txt", "--out", "top.csv")[0] == 0
    assert pl.read_csv("top.csv")["item"].to_list() == ["'-5", "'=A1"]
    assert "exists already" in sbr("recommend", run, "=A1", "--out", "top.csv")[2]
    sbr("recommend", run, "=A1", "--steps", 2, "--out", "top.jsonl")
    assert [each["item"] for each in json.loads(Path("top.jsonl").read_text())["items"]] == ids[1:3]
