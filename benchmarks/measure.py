"""Measuring a command in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import polars as pl

SBR = [sys.executable, "-m", "lightning_sbr"]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


class Rates(NamedTuple):
    training: float | None  # examples per second
    ranking: float | None
    gigabytes: float
    seconds: float


def cost_of(command: list, folder: Path | None = None, **environment: str) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        started, words = time.perf_counter(), list(map(str, command))
        process = subprocess.Popen(
            words, cwd=folder, stdout=log, stderr=log, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(log.read())
    return Cost(seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def rates_of(options: str, batch: int, examples: int, *, rank: bool = False) -> Rates:
    """`sbr train` for two short epochs, of which the second is timed. No score is looked at."""
    options += (
        f" --batch_size {batch} --trainer.limit_train_batches {max(examples // batch, 1)}"
        f" --trainer.max_epochs 2 --select false --test {str(rank).lower()} --wandb.mode disabled"
    )
    with tempfile.TemporaryDirectory() as name:
        seconds, gigabytes = cost_of([*SBR, "train", *options.split(), "--out", name])
        curves = pl.read_csv(Path(name, "metrics.csv"))
        ranking = json.loads(Path(name, "results.json").read_text())["test_examples_per_s"]
    return Rates(curves["examples_per_s"][-1] if len(curves) else None, ranking, gigabytes, seconds)


def medians(repeats: list[Rates]) -> Rates:
    columns = ([value for value in column if value] for column in zip(*repeats, strict=True))
    return Rates(*(median(values) if values else None for values in columns))


def whole(value: float | None) -> int | None:
    return value and round(value)
