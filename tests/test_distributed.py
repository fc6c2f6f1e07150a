"""Real DDP processes over gloo. Starting them is slow, so each launch checks several things."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import torch
from wandb_files import logged

from lightning_sbr import Run, UserError, train

SCRIPT = """
import json, os, sys
from lightning_sbr.cli import _import_torch

_import_torch()
from lightning_sbr import resume, train

for options in json.loads(sys.argv[1]):
    os.environ["INTERRUPT"] = options.pop("interrupt", "never")
    resume(options["resume"]) if "resume" in options else train(**options)
"""


@pytest.fixture
def launch(python):
    """Carry out several runs in one script, which Lightning starts again for each process."""

    def run(*runs, check=True):
        Path("script.py").write_text(SCRIPT)
        return python("script.py", json.dumps(runs, default=str), check=check)

    return run


@pytest.fixture
def options(quick):
    # 37 divides among neither 2 nor 3 processes.
    return quick | {
        "model": "srmgnn",
        "model.dim": 8,
        "batch_size": 37,
        "loss.precision": "float32",
    }


def assert_close_to_one_process(folder, options):
    one, many = train(**options), Run(folder)
    states = [run.load_model().state_dict() for run in (one, many)]
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-4)
    losses = [pl.read_csv(run.curves_file)["loss"].to_list() for run in (one, many)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert many.results["test"] == pytest.approx(one.results["test"], abs=0.1)


@pytest.mark.parametrize("devices", [1, 2, 3])
def test_case_4_processes_change_neither_scores_nor_training(launch, write_split, options, devices):
    catalogue = [list(range(1, 101))] * 10
    seven = write_split(catalogue, [[50, 1]] + [[50, 99]] * 6, name="seven")
    one = write_split(catalogue, [[50, 2]], name="one")
    shared = {"trainer": {"devices": devices, "accelerator": "cpu"}, "wandb.mode": "disabled"}
    launch(
        shared | {"model": "custom_models.Constant", "data": seven, "out": "seven-run"},
        shared | {"model": "custom_models.Constant", "data": one, "out": "one-run"},
        shared
        | {"model": "custom_models.Counting", "data": one, "out": "own", "trainer.max_epochs": 1},
        shared | options | {"out": "trained"},
    )
    scores = Run("seven-run").results["test"]
    assert (scores["examples"], round(scores["P@20"], 2), round(scores["MRR@20"], 2)) == (
        7,
        14.29,
        14.29,
    )
    assert pl.read_parquet("seven-run/ranks.parquet")["rank"].to_list() == [1] + [None] * 6
    assert Run("one-run").results["test"].items() >= {"examples": 1, "MRR@20": 50}.items()
    assert Run("own").results["test"]["examples"] == 1
    assert Run("trained").results["hardware"]["processes"] == devices
    assert_close_to_one_process("trained", options)


def test_case_4_three_seeds_on_two_processes_are_three_wandb_runs_and_one_resumes(launch, quick):
    shared = quick | {"model": "custom_models.Dropping", "trainer.devices": 2, "wandb.mode": "auto"}
    killed = launch(
        *(shared | {"seed": seed} for seed in range(3)),
        shared | {"out": "cut", "interrupt": "SIGTERM select 1"},
        check=False,
    )
    assert "Go on with: sbr train --resume cut" in killed.stderr  # only the first was signalled
    folders = sorted(Path("runs").iterdir())
    assert (
        len(folders) == len(list(Path("runs").rglob("*.wandb"))) == len(logged("runs")["ids"]) == 3
    )
    launch({"resume": "cut"})
    assert len(logged("cut")["ids"]) == 1
    states = [torch.load(Run(folder).model_file)["state_dict"] for folder in (folders[0], "cut")]
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_two_nodes(options, launcher):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    Path("options.yaml").write_text(json.dumps(options | {"trainer.num_nodes": 2}))
    command = ["-m", "lightning_sbr", "train", "--config", "options.yaml"]

    def start(node):
        if launcher == "torchrun":
            flags = f"--nnodes 2 --node-rank {node} --master-addr 127.0.0.1 --master-port {port}"
            return subprocess.Popen(
                [sys.executable, "-m", "torch.distributed.run", *flags.split(), *command]
            )
        # The variables that srun gives each of its tasks.
        task = {
            "NTASKS": 2,
            "NNODES": 2,
            "NTASKS_PER_NODE": 1,
            "JOB_ID": 1,
            "JOB_NAME": "sbr",
            "LOCALID": 0,
        }
        task |= {"PROCID": node, "NODEID": node, "NODELIST": "127.0.0.1"}
        variables = {f"SLURM_{name}": str(value) for name, value in task.items()}
        return subprocess.Popen(
            [sys.executable, *command], env=os.environ | variables | {"MASTER_PORT": port}
        )

    nodes = [start(0), start(1)]
    try:
        assert [node.wait(timeout=240) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.kill()
    (folder,) = Path("runs").iterdir()
    assert Run(folder).results["hardware"]["processes"] == 2
    assert_close_to_one_process(folder, options)


def test_a_slurm_shell_is_one_process_and_ignores_stray_checkpoints(options, monkeypatch):
    expected = train(**options).results["test"]
    Path("hpc_ckpt_1.ckpt").write_text("Lightning would resume from this")
    for name, value in {
        "NTASKS": 4,
        "NTASKS_PER_NODE": 4,
        "PROCID": 0,
        "LOCALID": 0,
        "JOB_NAME": "sbr",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert train(**options).results["test"] == expected
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")  # as under srun
    with pytest.raises(UserError, match="started 4 processes"):
        train(**options)
