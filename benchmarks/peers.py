"""Our rates on Diginetica beside RecBole's, at width 100, and our share of the hardware's limit."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from measure import Rates, cost_of, medians, rates_of, whole

from lightning_sbr.data import Diginetica
from lightning_sbr.data.batches import Batch, Batches
from lightning_sbr.display import show_table
from lightning_sbr.nn import Logits
from lightning_sbr.nn.softmax import fastest_dtype

HERE = Path(__file__).resolve().parent
LIST_LENGTH, WIDTH = 50, 100
SAMPLED = "--loss.name sampled_softmax --loss.negatives 2048 --loss.popularity_power 0.5"
# RecBole's name, and our runs of the same model: a label, options and the batch size.
# At multiples of 1,024 the scores' rows compete for the same cache lines, which costs a tenth.
MODELS = {
    "SRGNN": [("srgnn", "--model srgnn", batch) for batch in (100, 1920)],
    "NARM": [("narm", "--model narm --model.hidden 128 --shuffle sessions", 960)],
    "STAMP": [("stamp", "--model stamp", 960)],
    "GRU4Rec": [
        ("gru4rec", "--model gru4rec --shuffle sessions", 960),
        ("gru4rec, sampled", f"--model gru4rec --shuffle sessions {SAMPLED}", 2048),
    ],
}
RECBOLE_BATCHES = (100, 512)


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
    """Write random examples in RecBole's layout, and return the number of items."""

    def rows(batch: Batch) -> list:
        lists = batch.prefixes.items.split(batch.prefixes.lengths.tolist())
        return list(zip([part.tolist() for part in lists], batch.targets.tolist(), strict=True))

    split = Diginetica().split
    parts = {
        "train": rows(next(iter(Batches(split.train, examples, seed=0)))),
        # Never run. It brings the catalogue and the list length of the full data.
        "valid": [([0] * LIST_LENGTH, 0), *(([0], item) for item in range(len(split.catalogue)))],
        "test": rows(next(iter(Batches(split.test, examples, seed=0)))),
    }
    folder.mkdir()
    for part, listed in parts.items():
        lines = ["session_id:token\titem_id_list:token_seq\titem_id:token"]
        for number, (prefix, target) in enumerate(listed):
            lines.append(f"{number}\t{' '.join(map(str, prefix[-LIST_LENGTH:]))}\t{target}")
        (folder / f"sample.{part}.inter").write_text("\n".join(lines) + "\n")
    return len(split.catalogue)


def recbole_rates(python: Path, folder: Path, model: str, batch: int, items: int) -> Rates:
    seconds, gigabytes = cost_of([python, HERE / "recbole_peer.py", model, batch, items], folder)
    return Rates(*json.loads((folder / "rates.json").read_text()), gigabytes, seconds)


def flops(dtype: torch.dtype, device: torch.device) -> float:
    """The best rate of a large square product, which no shape of ours can beat."""
    matrix = torch.randn(2 * [8192 if device.type == "cuda" else 2048], dtype=dtype, device=device)
    times = []
    for product in 4 * [lambda: matrix @ matrix, Logits(matrix, matrix).by_item]:
        started = time.perf_counter()
        float(product()[0, 0])
        times.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(times)


def run(options) -> None:
    python, rows = recbole_python(options.recbole.resolve()), []
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    fastest, plain = (flops(dtype, device) for dtype in (fastest_dtype(device), torch.float32))
    with tempfile.TemporaryDirectory() as name:
        items = write_recbole_sample(Path(name, "sample"), options.examples // 2)
        limits = fastest / (6 * WIDTH * items), plain / (2 * WIDTH * items)
        for peer, runs in MODELS.items():
            if options.models and peer.lower() not in options.models:
                continue
            theirs = {batch: [] for batch in RECBOLE_BATCHES}
            ours = {run: [] for run in runs}
            for _ in range(options.repeats):  # in turns, so that a slow spell reaches both sides
                for batch, repeats in theirs.items():
                    repeats.append(recbole_rates(python, Path(name), peer, batch, items))
                for n, ((label, words, batch), repeats) in enumerate(ours.items()):
                    words = f"{words} --data diginetica --model.dim {WIDTH}"  # noqa: PLW2901
                    examples = options.examples * (10 if "sampled" in label else 1)
                    repeats.append(rates_of(words, batch, examples, rank=n == 0))
            peers = {batch: medians(repeats) for batch, repeats in theirs.items()}
            best = [max(rates[n] for rates in peers.values()) for n in (0, 1)]
            for batch, rates in peers.items():
                cells = [cell for rate in rates[:2] for cell in (whole(rate), "", "")]
                rows.append([f"RecBole {peer}", batch, *cells, rates.gigabytes])
            for (label, _, batch), repeats in ours.items():
                rates, cells = medians(repeats), []
                for rate, peer_rate, limit in zip(rates[:2], best, limits, strict=True):
                    share = f"{rate / limit:.0%}" if rate and "sampled" not in label else ""
                    cells += [whole(rate), rate and f"{rate / peer_rate:.1f}x", share]
                rows.append([label, batch, *cells, rates.gigabytes])
    header = [cell for rate in ("training/s", "ranking/s") for cell in (rate, "ratio", "of limit")]
    limit = (
        f"Products run at {fastest / 1e9:,.0f} GFLOP/s in training and {plain / 1e9:,.0f} in "
        f"ranking: at most {limits[0]:,.0f} and {limits[1]:,.0f} examples a second."
    )
    show_table(["", "batch", *header, "GB"], rows, caption=limit)
