"""Whole runs on a GPU. test_models.py and test_softmax.py compare single steps with the CPU's."""

import shutil

import polars as pl
import pytest
import torch

from lightning_sbr import Recommender, Run, evaluate, resume, train
from lightning_sbr.models import MODELS
from lightning_sbr.progress import SaveProgress

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def on_gpu(quick):
    return quick | {"trainer.accelerator": "cuda"}


def losses(run):
    return pl.read_csv(run.curves_file)["loss"].to_list()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trained_on_a_gpu_answers_alike_on_either_device(name, on_gpu, monkeypatch):
    run = train(name, **on_gpu | {"data": {"name": "demo", "sessions": 2000, "items": 200}})
    assert run.results["hardware"]["device"] == torch.cuda.get_device_name()
    here, there = (Recommender.load(run.folder, device=device) for device in ("cpu", "cuda"))
    clicks = here.catalogue.ids[:3]
    ours, theirs = (each.recommend(clicks, 5, exclude_seen=True) for each in (there, here))
    assert ours.scores == pytest.approx(theirs.scores, rel=1e-2, abs=1e-3)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert evaluate(run.folder) == pytest.approx(run.results["test"], abs=0.5)


def test_each_run_reports_its_own_gpu_memory(quick, on_gpu):
    runs = train("stamp", **on_gpu, **{"model.dim": 2000}), train("stamp", **on_gpu)
    wide, narrow = (run.results["peak_gpu_memory_gb"] for run in runs)
    assert wide > narrow > 0
    assert train("stamp", **quick).results["peak_gpu_memory_gb"] is None


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "momentum", "rmsprop", "adagrad"])
def test_a_gpu_follows_the_cpus_training_curve(optimizer, quick, on_gpu):
    options = {"optimizer.name": optimizer, "loss.precision": "float32", "select": False}
    ours, theirs = (train("srgnn", **place, **options) for place in (on_gpu, quick))
    assert losses(ours) == pytest.approx(losses(theirs), rel=5e-3)


@pytest.mark.parametrize("optimizer", ["adam", "momentum", "rmsprop", "adagrad"])
@pytest.mark.parametrize("loss", ["sampled_softmax", "top1", "bpr", "bpr_max"])
def test_a_sampled_loss_falls(loss, optimizer, on_gpu):
    options = {"loss": {"name": loss, "negatives": 16}, "optimizer.name": optimizer}
    options |= {"trainer.max_epochs": 6, "batch_size": 50, "optimizer.lr": 0.01}
    curve = losses(train("gru4rec", **on_gpu | options, select=False))
    assert curve[-1] < curve[0]


@pytest.mark.parametrize("name", ["srmgnn", "dsetrec", "dhcn"])
def test_one_process_under_nccl_follows_a_plain_run(name, on_gpu, python):
    plain = train(name, **on_gpu, select=False)
    words = ["--config", plain.config_file, "--trainer.strategy", "ddp", "--out", "ddp"]
    python("-m", "lightning_sbr", "train", *words)
    assert losses(Run.open("ddp")) == pytest.approx(losses(plain), rel=2e-2)


@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_a_run_resumes_on_either_device(first, then, optimizer, quick, monkeypatch):
    save = SaveProgress.on_train_epoch_end

    def save_and_copy(self, trainer, module):
        save(self, trainer, module)
        if trainer.current_epoch == 0:
            shutil.copytree(self.run.folder, "cut")

    monkeypatch.setattr(SaveProgress, "on_train_epoch_end", save_and_copy)
    options = {"trainer.accelerator": first, "loss.precision": "float32", "select": False}
    whole = train("srgnn", **quick | options, optimizer={"name": optimizer})
    resumed = resume("cut", arguments=["--trainer.accelerator", then])
    assert losses(resumed) == pytest.approx(losses(whole), rel=5e-3)
