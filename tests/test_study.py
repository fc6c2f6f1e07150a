"""Studies, their reports, tuning and the dashboard."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import wandb
import yaml
from wandb_files import logged

from lightning_sbr import Run, UserError, compare, report, train, tune
from lightning_sbr.config import resolve
from lightning_sbr.models import MODELS
from lightning_sbr.settings import Between, flatten
from lightning_sbr.study import comparing
from lightning_sbr.study.dashboard import workspace
from lightning_sbr.study.gathering import gather
from lightning_sbr.study.plan import Study
from lightning_sbr.study.significance import paired_p_values
from lightning_sbr.study.tuning import Search, search_space

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
DATA = {"name": "demo", "sessions": 200, "items": 50}
ODD = "a_b & <c>"


def study_file(**content):
    Path("study.yaml").write_text(yaml.safe_dump({"data": [DATA]} | content))
    return "study.yaml"


def made_up_run(name, ranks, model="m", seed=0, data="shop", fingerprint="f", **settings):
    """A run folder with two examples in each session, of which the second is a long repeat."""
    run, ranks = Run(Path("made", name)), pl.Series(ranks, dtype=pl.Int64)
    config = {"model": {"name": model}, "data": {"name": data}, "recipe": "paper", "seed": seed}
    rows = pl.int_range(len(ranks), eager=True)
    columns = {"session": rows // 2, "length": 1 + 9 * (rows % 2), "repeat": rows % 2 == 1}
    run.write_ranks(pl.DataFrame(columns | {"popularity": rows, "rank": ranks}))
    run.config_file.write_text(yaml.safe_dump(config | settings))
    test = {
        "P@20": 100 * ranks.is_not_null().mean(),
        "MRR@20": 100 * (1 / ranks).fill_null(0).mean(),
    }
    run.write_results(
        {"model": model, "data": data, "seed": seed, "fingerprint": fingerprint, "test": test}
    )


def hits(count, of=10_000):
    return [1] * count + [None] * (of - count)


def test_case_15_a_failure_is_shown_and_a_rerun_does_only_that_run(sbr):
    quiet = {"wandb": {"mode": "disabled"}}
    for model, seed in [("spop", 0), ("spop", 1), ("spop", 2), ("custom_models.Flaky", 0)]:
        train(model, DATA, seed=seed, **quiet)  # in runs/, where the study finds them
    models = ["spop", {"model": "custom_models.Flaky", "label": ODD}]
    study = study_file(models=models, seeds=[0, 1, 2], settings=quiet)
    Path("outage").touch()
    code, table, notes = sbr("compare", study, "--out", "study")
    assert (code, notes.count("Running")) == (1, 2)
    assert "2, 1 failed" in table
    assert f"FAILED {ODD} on demo, seed 1: RuntimeError: the power went out" in notes
    assert re.search(r"about 0:00:\d\d left", notes)
    assert "power went out" in Path("study/report/report.html").read_text()

    Path("outage").unlink()
    code, table, notes = sbr("compare", study, "--out", "study", "--wandb.mode", "offline")
    assert (code, notes.count("Running"), "failed" in table) == (0, 1, False)
    (table,) = Path("study/wandb").glob("offline-*/files/media/table/results_*.json")
    assert [row[1:3] for row in json.loads(table.read_text())["data"]] == [["spop", 3], [ODD, 3]]

    shutil.rmtree("runs")
    shutil.move("study", "moved")
    assert report("moved").frame()["seeds"].to_list() == [3, 3]


def test_a_study_crosses_its_lists_and_each_entry_may_differ():
    models = ["stamp", {"name": "srgnn", "steps": 2}, {"model": "pop", "seeds": 7, "vary": {}}]
    study = study_file(
        models=models, seeds=[0, 1], vary={"model.dim": [4, 8]}, settings={"patience": 1}
    )
    jobs = Study.read(Path(study), ("--batch_size", "7")).jobs
    assert [str(job) for job in jobs[3:]] == [
        "stamp dim=8 on demo, seed 1",
        *(f"srgnn steps=2 dim={dim} on demo, seed {seed}" for dim in (4, 8) for seed in (0, 1)),
        "pop on demo, seed 7",
    ]
    assert jobs[6].settings.model == {"name": "srgnn", "dim": 8, "steps": 2}
    assert {
        (job.settings.patience, job.settings.batch_size, job.settings.wandb.group) for job in jobs
    } == {(1, 7, "study")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"model": ["pop"]}, "Did you mean models?"),
        ({"models": ["pop", "pop"]}, "twice"),
        ({"models": ["stamp"], "vary": {"model.dimm": [1]}}, "Did you mean --model.dim?"),
        ({"models": ["pop"], "seeds": ["a"]}, "whole number"),
        ({"models": ["pop"], "vary": {"seed": [1, 2]}}, "`seeds` alone"),
        ({"models": [{"name": "rules", "window": 5}], "vary": {"model.window": [1]}}, "set twice"),
        ({"models": ["pop", None]}, "names no `model`"),
        ({"models": ["pop"], "data": [{"label": "shop"}]}, "no `name`"),
        ({"models": ["pop"], "baseline": "spop"}, "no row"),
        ({"models": ["pop"], "optional": ["dmo"]}, "no data 'dmo'"),
    ],
)
def test_a_bad_study_is_refused_before_anything_runs(sbr, content, message):
    assert message in sbr("compare", study_file(**content))[2]
    assert not Path("runs").exists()


def test_array_tasks_share_out_the_runs_and_slots_the_gpus(monkeypatch):
    study, started = (
        study_file(models=["pop"], seeds=list(range(5)), settings={"wandb.mode": "disabled"}),
        [],
    )
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(comparing, "_work_through", lambda *given: started.append(given))
    for name, value in {"MIN": 1, "MAX": 3, "STEP": 2, "COUNT": 2}.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    for task in "13":
        monkeypatch.setenv("SLURM_ARRAY_TASK_ID", task)
        compare(study)
    assert [[task.job.settings.seed for task in tasks] for tasks, _ in started] == [
        [0, 2, 4],
        [1, 3],
    ]
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in started[0][1]] == ["4", "6"]


def test_variants_and_splits_are_kept_apart(sbr):
    quiet = {"wandb": {"mode": "disabled"}}
    for seed, window in enumerate([10, 1]):
        run = train({"name": "rules", "window": window}, DATA, seed=seed, **quiet)
        study = study_file(models=["rules"], seeds=seed, settings=quiet | {"model.window": window})
        assert "finished in runs" in sbr("compare", study, "--dry_run")[1]
        assert not Path("runs/study").exists()
        compare(study, f"study{seed}")
    assert report(run.folder).frame()["model"].item() == "rules window=1"
    with pytest.raises(UserError, match="different settings"):
        report(["study0", "study1"])
    jobs = Study.read(Path(study_file(models=["pop"], vary={"data.items": [5, 6]}))).jobs
    assert [job.data for job in jobs] == ["demo items=5", "demo items=6"]


def test_only_whole_runs_of_this_version_are_reused(sbr):
    run = train("pop", DATA, ks=[5, 20], wandb={"mode": "disabled"})
    words = "compare", study_file(models=["pop"]), "--dry_run", "--ks", "5", "20"
    assert "finished in runs" in sbr(*words)[1]
    run.write_results(run.results | {"versions": {"lightning_sbr": "0.1.0"}})
    assert "not run" in sbr(*words)[1]


@pytest.mark.parametrize(
    "unlike", [{}, {"counts_differ": True}, {"changes": {"optimizer.name": "sgd"}}]
)
def test_a_published_figure_stands_only_beside_the_same_experiment(unlike):
    made_up_run("a", hits(1, 4), "srgnn", data="diginetica_raw")
    run = Run("made/a")
    run.write_results(run.results | unlike)
    ((row,),) = gather(["made"], floor=False).tables.values()
    assert row.published == (None if unlike else [50.73, 17.59])


def test_optional_data_without_its_files_is_shown_as_not_run(sbr):
    study = study_file(models=["pop"], data=["yoochoose1_4"], optional=["yoochoose1_4"])
    code, table, _ = sbr("compare", study, "--wandb.mode", "disabled")
    assert (code, "not run" in table) == (0, True)


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_study_parses(path):
    assert all(job.settings.test for job in Study.read(path).jobs)


def test_case_15_gains_and_significance():
    made_up_run("a", hits(2341), "a")
    made_up_run("b", hits(2622), "b")
    made_up_run("c", hits(2341), "c")
    table = report("made").scores("shop")
    assert table.header == ["model", "P@20", "MRR@20", "gain", "p", "seeds"]
    assert table.rows[1:] == [
        ["b", "26.22", "26.22", "+12.00% / +12.00%", "<0.001 / <0.001", "1"],
        ["c", "23.41", "23.41", "+0.00% / +0.00%", "1.000 / 1.000", "1"],
    ]


def test_case_15_resampling_is_by_session():
    """The same 1,000 examples show a lead if each is a session, and none if ten sessions are."""
    leads = np.repeat([1.0] * 6 + [-1.0] * 4, 100)
    assert paired_p_values(leads[:, None], np.ones(1000)) < 1e-6
    by_session = paired_p_values(leads.reshape(10, 100).sum(1, keepdims=True), np.full(10, 100))
    assert by_session == pytest.approx(0.555, abs=0.04)  # a t test on the ten


def test_means_and_breakdowns_on_a_worked_example():
    made_up_run("0", [1, 3, None, 1, None, None], seed=0)
    made_up_run("1", [1, 3, None, None, None, None], seed=1)
    made_up_run("1-again", [1] * 6, seed=1)
    made_up_run("other", [1] * 6, batch_size=7)
    record, other = report("made").records["shop"]
    expected = {"seeds": 2, "P@20": 41.667, "P@20 sd": 11.785, "NDCG@20": 33.333}
    expected |= {"P@20 short": 33.333, "P@20 repeat": 50, "MRR@20 long": 27.778, "P@20 head": 0}
    assert {name: record[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert (record["model"], other["model"]) == ("m batch_size=100", "m batch_size=7")


def test_case_3_two_splits_share_no_table(sbr):
    made_up_run("a", hits(1, 4), "a")
    made_up_run("b", hits(1, 4), "a", fingerprint="other")
    code, _, error = sbr("report", "made")
    assert (code, "different splits of shop" in error) == (2, True)


@pytest.mark.skipif(not os.environ.get("SBR_MIRROR"), reason="needs real data")
def test_case_3_a_benchmarks_table_has_the_floor_and_the_published_figures():
    rows = report(EXPERIMENTS / "results" / "srgnn-diginetica").scores("diginetica").rows
    assert [row[:4] for row in rows] == [
        ["srgnn", "50.75", "17.65", "50.73 / 17.59"],
        ["spop (floor)", "21.08", "13.69", "21.06 / 13.68"],
    ]


def test_names_stay_text_in_every_notation(sbr):
    for n, name in enumerate([ODD, "=1+1", "[red]$x^$"]):
        made_up_run(str(n), hits(n + 1, 8), name)
    assert "[red]$x^$" in sbr("report", "made", "--out", "out", "--all")[1]
    text = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert r"a\_b \& \textless{}c\textgreater{}" in text["report.tex"]
    assert r"a_b \& \<c\>" in text["report.md"]
    assert "'=1+1" in text["report.csv"]
    for name in ("report.html", "1-scores.svg"):
        assert ("a_b &amp; &lt;c&gt;" in text[name], "<c>" in text[name]) == (True, False)
    assert not re.search(r'(src|href)="(?!data:)', text["report.html"])


def test_tuning_starts_from_the_paper_resumes_and_never_tests(sbr):
    options = {"trainer.max_epochs": 1, "model.dim": 4, "wandb.mode": "disabled", "out": "search"}
    tune("stamp", DATA, trials=1, **options)
    recipe = tune("stamp", DATA, trials=3, **options)
    trials = [Run(f"search/trial-{n}") for n in range(3)]
    assert [
        (run.config["recipe"], run.config["model.dim"], run.results["test"]) for run in trials
    ] == [(name, 4, None) for name in ("paper", "tuned", "tuned")]
    assert {run.config["monitor"] for run in trials} == {"both"}
    assert trials[2].config["optimizer.lr"] != trials[1].config["optimizer.lr"]
    assert sbr("train", "--recipe", recipe, "--out", "best")[0] == 0
    best = max(
        trials,
        key=lambda run: run.results["validation"]["P@20"] * run.results["validation"]["MRR@20"],
    )
    assert Run("best").results["validation"] == best.results["validation"]
    assert Run("best").results["test"]
    with pytest.raises(UserError, match="other settings or data"):
        tune("stamp", DATA | {"items": 51}, **options)
    further = Search({"recipe": recipe, "optimizer.lr": 0.1}, ["--scoring.trend=0"])
    assert further.starts == [best.config["recipe"]]
    assert further.space.keys() == search_space(MODELS["stamp"]).keys() - {
        "optimizer.lr",
        "scoring.trend",
    }


def test_a_search_leaves_out_what_its_loss_refuses():
    spaces = [Search({"model": "dsetrec", "recipe": name}, []).space for name in ("tuned", "paper")]
    assert spaces[0].keys() - spaces[1].keys() == {"loss.label_smoothing"}
    assert Search({"model": "dsetrec", "loss.label_smoothing": 0.2}, []).starts == ["tuned"]


@pytest.mark.parametrize("model", MODELS)
def test_search_spaces_hold_only_valid_settings(model):
    space = search_space(MODELS[model])
    for end in (0, -1):
        chosen = {name: values[end] for name, values in space.items()}
        assert resolve({"model": model, "recipe": "tuned", **chosen}).model["name"] == model
    assert all(isinstance(values, list | Between) for values in space.values())


def test_the_dashboard_is_valid_and_shows_only_what_runs_log(quick, sbr):
    built = workspace("someone", "project", name := f"Jo's {ODD} = \\é")
    view = built._to_model()
    assert [each["value"] for each in view.spec.section.run_sets[0].filters["filters"]] == [name]
    type(view).model_validate(view.model_dump(by_alias=True))
    assert "wandb login" in sbr("dashboard")[2]

    run = train("stamp", **quick | {"wandb.mode": "offline", "optimizer.name": "sgd"})
    sent = logged(run.folder)
    assert re.fullmatch(r"stamp \(paper\).* optimizer.name=sgd on demo", sent["config"]["label"])
    wandb.teardown()
    leaderboard, curves, sweeps, throughput = (section.panels for section in built.sections)
    for panel in leaderboard[:2] + throughput:
        assert sent["summary"][panel.metrics[0].name] > 0
    for panel in curves:
        assert any({panel.x, *panel.y} <= row.keys() for row in sent["history"])
    known = flatten(sent["config"]) | sent["summary"]
    assert all(column.metric.name in known for column in sweeps[0].columns)
