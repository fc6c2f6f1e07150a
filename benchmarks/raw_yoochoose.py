"""Time and memory of preparing a generated log the size of Yoochoose, and of training on it."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import SBR, cost_of

from lightning_sbr.display import show_table

ITEMS, MEAN_LENGTH, DAYS = 52_000, 3.57, 183  # roughly the real log's
ROWS_AT_ONCE = 1_000_000


def generate(path: Path, rows: int) -> None:
    """Sessions are in no order of time, and a few items take most of the clicks."""
    random, sessions = np.random.default_rng(0), 0
    with path.open("wb") as file:
        for first in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - first)
            session = (random.random(count) < 1 / MEAN_LENGTH).cumsum()
            starts = 1_396_310_400_000 + random.integers(DAYS * 86_400_000, size=session[-1] + 1)
            position = np.arange(count) - session.searchsorted(session)
            item = (ITEMS * random.random(count) ** 4).astype(np.int64)
            labels = np.array(["0", "S", *map(str, range(1, 13)), "2053060736"])
            clicks = {
                "session": sessions + session,
                "time": (starts[session] + 61_007 * position).astype("datetime64[ms]"),
                "item": 214_500_000 + item,
                "category": labels[(item + random.integers(2, size=count)) % len(labels)],
            }
            pl.DataFrame(clicks).write_csv(file, include_header=False, datetime_format="%FT%T%.3fZ")
            sessions += session[-1] + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=33_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        os.environ["SBR_CACHE"] = name
        generate(Path(name, "yoochoose-clicks.dat"), rows)
        commands = {
            "prepare": "data yoochoose1_4",
            "load from the cache": "data yoochoose1_4",
            "train SRMGNN for 2 x 50 steps": "train --data yoochoose1_4 --trainer.max_epochs 1 "
            "--trainer.limit_train_batches 50 --wandb.mode offline",
        }
        table = []
        for label, words in commands.items():
            command = [*SBR, *words.split(), "--data.folder", name]
            table.append([label, *cost_of(command, Path(name))])
    show_table([f"{rows:,} generated rows", "seconds", "peak GB"], table)


if __name__ == "__main__":
    main()
