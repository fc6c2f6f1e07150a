"""What an engineer waits for: starting up, reading a large log, and recommendations."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from measure import SBR, cost_of

from lightning_sbr import Recommender, Run
from lightning_sbr.data import Diginetica
from lightning_sbr.display import show_table

ROBOT = 50_000


def write_log(path: Path, rows: int) -> None:
    """A generated month of a shop with 200,000 items, in time order, with one robot."""
    random = np.random.default_rng(0)
    sessions = random.integers(rows // 5, size=rows)
    sessions[:ROBOT] = 0
    starts = random.integers(30 * 86_400_000, size=rows // 5) + 1_700_000_000_000
    numbers = {"session": sessions, "item": (200_000 * random.random(rows) ** 3).astype(int)}
    log = pl.DataFrame(numbers | {"time": starts[sessions] + random.integers(900_000, size=rows)})
    log.sort("time").select(
        session_id=pl.col("session").hash().cast(pl.String),
        timestamp=pl.from_epoch("time", "ms").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
        item_id=pl.format("sku-{}", "item"),
        category=pl.format("c{}", pl.col("item") % 500),
    ).write_csv(path)


def timed(action) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def reading(folder: Path) -> list:
    rows = []
    for count in (1_000_000, 10_000_000):
        # In a process of its own: a child's peak memory starts from its parent's.
        cost_of([sys.executable, __file__, folder / "log.csv", count])
        command, cache = [*SBR, "data", folder / "log.csv"], str(folder / "cache")
        for label in ("a generated CSV", "the same, cached"):
            seconds, gigabytes = cost_of(command, SBR_CACHE=cache)
            rows.append(
                [f"sbr data: {label}, {count:,} rows", f"{seconds:.1f} s, {gigabytes:.2f} GB"]
            )
    return rows


def recommending(folder: Path) -> list:
    options = (
        "--data diginetica --select false --trainer.max_epochs 1 --trainer.limit_train_batches 5"
    )
    cost_of([*SBR, "train", *options.split(), "--wandb.mode", "disabled", "--out", folder / "run"])
    recommender, test = Recommender.load(folder / "run"), Diginetica().split.test
    prefixes, ids = test.prefixes(*test.examples()), pl.Series(recommender.catalogue.ids)
    visitors = pl.DataFrame({"session": prefixes.rows.numpy(), "item": ids[prefixes.items.numpy()]})
    visitors.write_csv(folder / "visitors.csv")
    sessions = visitors.group_by("session").agg("item").sort("session")["item"].to_list()

    one = median(timed(lambda s=session: recommender.recommend(s)) for session in sessions[::60])
    many = len(sessions) / timed(lambda: recommender.recommend_all(folder / "visitors.csv"))
    command = [*SBR, "recommend", folder / "run", "--sessions", folder / "visitors.csv"]
    whole = cost_of([*command, "--out", folder / "top.csv"]).seconds
    return [
        ["SRMGNN on Diginetica: one recommendation, median", f"{one * 1000:.2f} ms"],
        [f"a file of {len(sessions):,} visitors", f"{many:,.0f} a second"],
        ["the same, by the command, into a CSV", f"{whole:.1f} s"],
        ["evaluating them", f"{Run(folder / 'run').results['test_examples_per_s']:,.0f} a second"],
    ]


def run(options) -> None:
    Diginetica().load()
    starts = [cost_of([*SBR, "--help"]).seconds for _ in range(options.repeats)]
    rows = [["sbr --help", f"{median(starts):.2f} s"]]
    rows.append(
        ["loading cached Diginetica, after the imports", f"{timed(Diginetica().load):.2f} s"]
    )
    with tempfile.TemporaryDirectory() as name:
        rows += reading(Path(name)) + recommending(Path(name))
    show_table(["", ""], rows)


if __name__ == "__main__":
    write_log(Path(sys.argv[1]), int(sys.argv[2]))
