import json
import shutil
import signal
from pathlib import Path

import polars as pl
import pytest
import torch
import yaml
from custom_models import Counting, Dropping, Pool, Typed

from lightning_sbr import Recommender, Run, UserError, evaluate, report, resume, train
from lightning_sbr.config import combine, resolve
from lightning_sbr.models import MODELS, NeuralModel
from lightning_sbr.progress import SaveProgress


def assert_same_run(actual, expected):
    ours, theirs = (torch.load(run.model_file)["state_dict"] for run in (actual, expected))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    ours, theirs = (
        pl.read_csv(run.curves_file).drop("seconds", "examples_per_s") for run in (actual, expected)
    )
    assert ours.equals(theirs)
    for name in ("epochs", "validation", "test"):
        assert actual.results[name] == expected.results[name]
    assert not actual.last_file.exists()


@pytest.fixture
def snapshots(monkeypatch):
    """Copies of the run folder as a kill after each epoch would have left it."""
    folders, save = [], SaveProgress.on_train_epoch_end

    def save_and_copy(self, trainer, module):
        save(self, trainer, module)
        if self.run.folder.name == "whole":
            folders.append(shutil.copytree(self.run.folder, f"snapshot-{len(folders)}"))

    monkeypatch.setattr(SaveProgress, "on_train_epoch_end", save_and_copy)
    return folders


@pytest.mark.parametrize(
    ("name", "stage", "code"), [("SIGKILL", "select", -signal.SIGKILL), ("SIGTERM", "refit", 130)]
)
def test_case_8_four_epochs_equal_two_a_kill_and_two_more(
    python, monkeypatch, quick, name, stage, code
):
    whole = train(Dropping, **quick | {"trainer.max_epochs": 4}, select=stage == "select")
    with monkeypatch.context() as patch:
        patch.setenv("INTERRUPT", f"{name} {stage} 2")
        command = ["-m", "lightning_sbr", "train", "--config", whole.config_file, "--out", "cut"]
        killed = python(*command, check=False)
    assert killed.returncode == code
    assert "Traceback" not in killed.stderr
    assert ("sbr train --resume cut" in killed.stderr) == (name == "SIGTERM")
    assert pl.read_csv("cut/metrics.csv").row(-1)[:2] == (stage, 2)
    assert_same_run(resume("cut"), whole)


@pytest.mark.parametrize("refit", [True, False])
def test_a_run_resumes_from_every_epoch_even_the_one_that_stopped_it(snapshots, quick, refit):
    options = quick | {"trainer.max_epochs": 9, "optimizer.decay_every": 2, "model.dim": 16}
    whole = train(Dropping, **options, patience=1, min_gain=3, refit=refit, out="whole")
    assert len(pl.read_csv(whole.curves_file).filter(stage="select")) < 9
    assert len(snapshots) >= 2
    for folder in snapshots:
        assert_same_run(resume(folder), whole)


@pytest.mark.parametrize(
    "model", [*(k for k in MODELS.values() if issubclass(k, NeuralModel)), Counting]
)
def test_case_9_every_network_resumes(snapshots, quick, model):
    whole = train({"name": model, "dim": 8}, **quick, out="whole", refit=False)
    assert "optimizer_states" in torch.load(Run(snapshots[0]).last_file, weights_only=True)
    assert_same_run(resume(snapshots[0]), whole)


def test_case_8_changed_data_is_refused_and_moved_data_is_not(snapshots, write_split, quick):
    sessions = [[n % 7, n % 5, n % 3] for n in range(60)]
    folder = write_split(sessions, sessions[:5])
    whole = train("srgnn", **quick | {"data": folder}, out="whole")
    moved = shutil.copytree(folder, "moved")
    write_split([[0, 1, 2], *sessions[1:]], sessions[:5])
    before = Run(snapshots[0]).last_file.read_bytes()
    with pytest.raises(UserError, match="data has changed"):
        resume(snapshots[0])
    assert Run(snapshots[0]).last_file.read_bytes() == before
    resumed = resume(snapshots[0], data=moved)
    assert_same_run(resumed, whole)
    assert evaluate(resumed.folder) == whole.results["test"]


def test_a_resumed_run_keeps_its_settings_and_has_one_trainer(snapshots, quick, sbr):
    whole = train("srgnn", **quick, out="whole")
    assert "its batch_size is 100" in sbr("train", "--resume", snapshots[0], "--batch_size", 7)[2]
    with Run(snapshots[0]).locked(), pytest.raises(UserError, match="another process"):
        resume(snapshots[0])
    before = whole.results
    assert "finished already" in sbr("train", "--resume", "whole")[2]
    assert json.loads(whole.results_file.read_text()) == before


def test_a_models_arguments_keep_their_types(snapshots, quick):
    arguments = ["--model.dim", "8", "--model.pool", "MEAN"]
    whole = train(Typed, **quick, arguments=arguments, out="whole")
    resumed = resume(snapshots[0])
    assert (resumed.load_model().sizes, resumed.load_model().pool) == ((1, 2), Pool.MEAN)
    assert evaluate(resumed.folder) == whole.results["test"]


def test_run_folders_of_format_1_open_whole():
    """tests/format1 holds a finished and an interrupted run of 0.1.0 on the same generated data."""
    shutil.copytree(Path(__file__).parent / "format1", "old")
    scores = Run("old/finished").results["test"]
    assert evaluate("old/finished") == scores
    assert resume("old/stopped").results["test"] == pytest.approx(scores, abs=0.01)
    assert len(Recommender.load("old/finished").recommend(["sku-1"], 3).items) == 3
    assert report("old/finished").frame()["P@20 short"].item() > 0


def test_a_config_of_format_1_does_not_follow_later_recipes():
    stored = (Path(__file__).parent / "format1" / "stopped" / "config.yaml").read_text()
    for name in ("stamp", "dsetrec"):
        Path(f"{name}.yaml").write_text(
            yaml.dump(yaml.safe_load(stored) | {"model": {"name": name}})
        )
    assert resolve(combine("stamp.yaml", {})).optimizer.epsilon == 1e-8
    assert resolve(combine("dsetrec.yaml", {})).model["repeats"]
    assert resolve({"model": "stamp"}).optimizer.epsilon < 1e-8
    assert not resolve({"model": "dsetrec"}).model["repeats"]
