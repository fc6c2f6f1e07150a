"""SR-GNN's validation scores on Diginetica with float32 and with bfloat16 products.

Without hardware for it, torch's bfloat16 product is ten times slower than float32.
"""

import argparse
import pickle
import tempfile
from pathlib import Path

import torch

from lightning_sbr import train
from lightning_sbr.data import Diginetica
from lightning_sbr.data.pickles import TEST, TRAIN
from lightning_sbr.display import show_scores

EPOCHS = 4  # what validation selects for SR-GNN on Diginetica


def write_part(folder: Path, every: int) -> None:
    """The clicks in every n-th category, with the validation sessions in the test set's place."""
    earlier, latest = (part.keep(part.categories % every == 0) for part in Diginetica().held_out)
    latest = latest.keep(torch.isin(latest.items, earlier.items))
    sessions, held = (
        [clicks.tolist() for clicks in part.items.split(part.lengths.tolist())]
        for part in (earlier, latest)
    )
    examples = [(clicks[:n], clicks[n]) for clicks in held for n in range(1, len(clicks))]
    (folder / TRAIN).write_bytes(pickle.dumps(sessions))
    (folder / TEST).write_bytes(pickle.dumps(tuple(zip(*examples, strict=True))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="keep every n-th category only")
    every = parser.parse_args().every
    options = {"select": False, "trainer.max_epochs": EPOCHS, "wandb.mode": "disabled"}
    with tempfile.TemporaryDirectory() as name:
        folder, scores = Path(name), {}
        write_part(folder, every)
        for precision in ("float32", "bfloat16"):
            loss = {"precision": precision}
            run = train("srgnn", folder, out=folder / precision, loss=loss, **options)
            scores[precision] = run.results["test"]
    show_scores("validation", scores)


if __name__ == "__main__":
    main()
