"""Speed and memory, through the `sbr` command. Run it on a quiet machine.

peers    four models beside RecBole's, and the hardware's limit
models   every model on the three published splits
scale    generated catalogues of 1,000 to 2 million items, and ten times the clicks
serving  starting up, reading a log of 10 million rows, and recommending
"""

import argparse
from pathlib import Path

import peers
import serving
from measure import medians, rates_of, whole

from lightning_sbr.display import show_table
from lightning_sbr.models import MODELS

HEADER = ["training/s", "ranking/s", "GB", "seconds"]


def row(options, words: str, batch: int, examples: int, *, rank: bool = True) -> list:
    rates = medians([rates_of(words, batch, examples, rank=rank) for _ in range(options.repeats)])
    return [whole(rates.training), whole(rates.ranking), rates.gigabytes, rates.seconds]


def models(options) -> None:
    variants = {name: name for name in MODELS if name != "rerank"}  # its cost is in its trees
    variants["gcegnn"] = "gcegnn --model.hops 1"
    variants["gcegnn2"] = "gcegnn --model.hops 2"
    for data in options.data:
        rows = [
            [name, *row(options, f"--model {words} --data {data}", 512, options.examples // 2)]
            for name, words in variants.items()
            if not options.models or name in options.models
        ]
        show_table([f"{data}, batch 512", *HEADER], rows)


def scale(options) -> None:
    rows, examples = [], 5 * options.examples
    sampled = f"--model gru4rec --model.dim 100 --shuffle sessions {peers.SAMPLED}"
    rows.append(["Diginetica", *row(options, f"{sampled} --data diginetica", 2048, examples)])
    for items in (1000, 100_000, 2_000_000):
        for length in (5, 50):
            data = f"--data.items {items} --data.mean_length {length}"
            data += f" --data.sessions {60_000 // length}"
            cells = row(options, f"{sampled} {data}", 2048, examples)
            rows.append([f"{items:,} generated items, sessions of {length}", *cells])
    for sessions in (200_000, 2_000_000):  # whole epochs
        data = f"--data.items 100000 --data.sessions {sessions}"
        cells = row(options, f"{sampled} {data}", 2048, 10**9, rank=False)
        rows.append([f"{5 * sessions:,} generated clicks", *cells])
    show_table(["gru4rec, sampled", *HEADER], rows)


PARTS = {"peers": peers.run, "models": models, "scale": scale, "serving": serving.run}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--models", nargs="+", help="by default, all")
    parser.add_argument("--data", nargs="+", default=["diginetica", "yoochoose1_64", "tmall"])
    parser.add_argument("--examples", type=int, default=10_240, help="in a timed epoch")
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    parser.add_argument("--recbole", type=Path, default=peers.HERE.parent / ".venv-recbole")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
