"""SR-GNN's training rate and peak memory on Diginetica, through `sbr`, beside RecBole's.

Each side trains for two short epochs in a process of its own, and the second is timed. The sides
take turns, so that a slow spell of the machine reaches both.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import polars as pl

from lightning_sbr.data import Diginetica
from lightning_sbr.data.batches import Batches
from lightning_sbr.display import show_table

HERE = Path(__file__).resolve().parent
RECBOLE_LIST_LENGTH = 50


def recbole_python(environment: Path) -> Path:
    python, ready = environment / "bin" / "python", environment / ".ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, "-r", HERE / "recbole-requirements.txt"], check=True)
        subprocess.run([*install, "--no-deps", "recbole==1.2.1"], check=True)
        ready.touch()
    return python


def write_recbole_sample(folder: Path, examples: int) -> int:
    """Write the examples that our timed epoch draws, in RecBole's layout; return the item count."""
    split = Diginetica().split
    batches = Batches(split.train, examples, seed=0)
    batches.set_epoch(1)
    prefixes, targets, *_ = next(iter(batches))
    lists = [part.tolist() for part in prefixes.items.split(prefixes.lengths.tolist())]
    # The other parts are never run. They bring the catalogue and list length of the full data.
    others = [
        ([0] * RECBOLE_LIST_LENGTH, 0),
        *(([0], item) for item in range(len(split.catalogue))),
    ]
    parts = {
        "train": zip(lists, targets.tolist(), strict=True),
        "valid": others,
        "test": others[:1],
    }
    folder.mkdir()
    for part, rows in parts.items():
        lines = ["session_id:token\titem_id_list:token_seq\titem_id:token"]
        for number, (prefix, target) in enumerate(rows):
            lines.append(f"{number}\t{' '.join(map(str, prefix[-RECBOLE_LIST_LENGTH:]))}\t{target}")
        (folder / f"sample.{part}.inter").write_text("\n".join(lines) + "\n")
    return len(split.catalogue)


def peak_gigabytes(command: list, folder: Path | None = None) -> float:
    """Run a command to its end."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def time_ours(out: Path, batch: int, examples: int) -> tuple[float, float]:
    options = (
        f"--model srgnn --data diginetica --batch_size {batch} --select false --test false "
        f"--trainer.max_epochs 2 --trainer.limit_train_batches {examples // batch} "
        "--wandb.mode offline"
    )
    command = [sys.executable, "-m", "lightning_sbr", "train", *options.split(), "--out", out]
    memory = peak_gigabytes(command)
    return pl.read_csv(out / "metrics.csv")["examples_per_s"][-1], memory


def time_recbole(python: Path, folder: Path, batch: int, items: int) -> tuple[float, float]:
    memory = peak_gigabytes([python, HERE / "recbole_peer.py", "SRGNN", batch, items], folder)
    return json.loads((folder / "rate.json").read_text()), memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[100, 512])
    parser.add_argument("--examples", type=int, default=10_240, help="in each epoch")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--recbole", type=Path, default=HERE.parent / ".venv-recbole")
    options = parser.parse_args()
    python = recbole_python(options.recbole.resolve())

    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        items = write_recbole_sample(folder / "sample", options.examples)
        for batch in options.batches:
            ours, theirs = [], []
            for repeat in range(options.repeats):
                ours.append(time_ours(folder / f"run-{batch}-{repeat}", batch, options.examples))
                theirs.append(time_recbole(python, folder, batch, items))
            baseline = median(rate for rate, _ in theirs)
            for tool, measures in (("lightning_sbr", ours), ("RecBole", theirs)):
                rates, memories = zip(*measures, strict=True)
                spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
                rate = median(rates)
                rows.append([tool, batch, round(rate), spread, rate / baseline, max(memories)])
    show_table(["", "batch", "examples/s", "range", "ratio", "peak GB"], rows)


if __name__ == "__main__":
    main()
