"""What every model must do. `sbr check MODEL` runs this, as the tests do for the built-in ones."""

import io
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from lightning_sbr.config import combine, resolve
from lightning_sbr.data import SplitFolder
from lightning_sbr.data.batches import Batches
from lightning_sbr.data.pickles import CATEGORIES, TEST, TRAIN
from lightning_sbr.models import Model, NeuralModel, Rerank, find_model
from lightning_sbr.recipes import recipes_of
from lightning_sbr.runs import Run
from lightning_sbr.stages import build_model
from lightning_sbr.training import train

# Planted pattern: a quarter of the items are ever clicked, in chains of four that each session
# walks from some link. No target repeats a click, so it has to be learnt.
ITEMS, CHAINS, LINKS = 400, 25, 4
NEEDED_HIT_RATE = {True: 80, False: 15}  # by `learns_transitions`; chance is 5, popularity 20
DDP_SECONDS = 600


class Broken(AssertionError):
    """The model breaks the contract."""


class Contract:
    """The checks for one model, which work in `folder`. `arguments` are as for `sbr train`."""

    def __init__(
        self, model: str | type[Model], folder: Path, arguments: Sequence[str] = (), **chosen: Any
    ) -> None:
        self.folder = folder
        options: dict[str, Any] = {
            "model": model,
            "data": _write_planted_split(folder / "data"),
            "batch_size": 100,
            "select": False,
            "optimizer": {"name": "adam", "lr": 0.01, "weight_decay": 0.0, "decay": 1.0},
            "trainer": {"max_epochs": 3, "accelerator": "cpu", "enable_progress_bar": False},
            "wandb": {"mode": "disabled"},
        }
        if "check" in recipes_of(find_model(model)[0]) and not chosen.get("recipe"):
            chosen["recipe"] = "check"
        self.settings = resolve(combine(None, options | chosen), arguments)
        self.split = SplitFolder(options["data"]).split

    def options(self, **changes: Any) -> dict[str, Any]:
        return asdict(self.settings) | changes

    @cached_property
    def run(self) -> Run:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return train(**self.options(out=self.folder / "run"))

    def fresh(self) -> Model:
        model = build_model(self.settings, self.split.catalogue)
        model.prepare(self.split.train)
        if isinstance(model, Rerank):
            model.trees.fit(model.lists(self.split.train), trees=5)
        return model

    def scores(self, model: Model, sessions: list[list[int]]) -> torch.Tensor:
        with torch.no_grad():
            return model.eval().score(self.split.catalogue.prefixes(sessions))

    def ignores_batch_companions(self) -> None:
        """Scores do not depend on batch companions"""
        model = self.fresh()
        for session in ([1], [5, 6, 5]):
            alone = self.scores(model, [session])[0]
            for companion in ([*session, 2], list(range(50))):
                beside = self.scores(model, [companion, session, companion])[1]
                if not torch.allclose(
                    beside, alone, rtol=1e-3, atol=1e-5 * float(alone.abs().max())
                ):
                    raise Broken(
                        f"{session} scores differently beside {len(companion)} other clicks"
                    )

    def survives_odd_prefixes(self) -> None:
        """One-click, all-repeat and very long prefixes get finite scores"""
        model = self.fresh()
        odd = {
            "one click": [0],
            "an item unseen in training": [ITEMS - 1],
            "one item 300 times": [7] * 300,
            "5,000 clicks": [n * n % ITEMS for n in range(5000)],
        }
        for name, session in odd.items():
            scores = self.scores(model, [session])
            if scores.shape != (1, ITEMS) or not scores.isfinite().all():
                raise Broken(f"{name} does not get a finite score for each item")

    def reaches_every_parameter(self) -> None:
        """One step reaches every parameter"""
        model = self.fresh().first_stage
        if isinstance(model, NeuralModel):
            batch = next(iter(Batches(self.split.train, 200, seed=0)))
            torch.autograd.backward(model.train().loss(batch.prefixes, batch.targets))
        learnable = [(name, w.grad) for name, w in model.named_parameters() if w.requires_grad]
        if dead := [name for name, grad in learnable if grad is None or not grad.to_dense().any()]:
            raise Broken(f"no gradient reaches {', '.join(dead)}")

    def learns(self) -> None:
        """It learns a planted pattern"""
        hits = self.run.results["test"]["P@20"]
        needed = NEEDED_HIT_RATE[self.run.load_model().learns_transitions]
        if hits < needed:
            raise Broken(f"P@20 is {hits:.1f}, and should be at least {needed}")

    def reloads(self) -> None:
        """It reloads to identical scores"""
        model, sessions = self.fresh(), [[1], [5, 6], [9, 8, 9, 10]]
        saved = Run(self.folder / "untrained")
        saved.save_model(model, self.settings)
        if not torch.equal(self.scores(saved.load_model(), sessions), self.scores(model, sessions)):
            raise Broken("the scores change: is every fitted table a buffer?")

    def trains_under_ddp(self) -> None:
        """It trains under DDP"""
        train_under_ddp([self])


CHECKS: list[Callable[[Contract], None]] = [
    Contract.ignores_batch_companions,
    Contract.survives_odd_prefixes,
    Contract.reaches_every_parameter,
    Contract.learns,
    Contract.reloads,
    Contract.trains_under_ddp,
]


def check(
    model: str | type[Model], arguments: Sequence[str] = (), **chosen: Any
) -> Iterator[tuple[str, str | None]]:
    """Each check's title, and what went wrong in it, if anything."""
    with tempfile.TemporaryDirectory() as folder:
        contract = Contract(model, Path(folder), arguments, **chosen)
        for run_check in CHECKS:
            failure = None
            try:
                run_check(contract)
            except Exception as error:  # a model under test may raise anything
                failure = str(error) if isinstance(error, Broken) else repr(error)
            yield str(run_check.__doc__), failure


def train_under_ddp(contracts: Sequence[Contract]) -> None:
    """A few steps of each model on two processes, which are started once for all of them."""
    changes = {"trainer.devices": 2, "trainer.max_epochs": 1, "trainer.limit_train_batches": 3}
    runs = [contract.options(out=str(contract.folder / "ddp"), **changes) for contract in contracts]
    command = [sys.executable, "-m", __name__, json.dumps(runs)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DDP_SECONDS, check=False)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "Error" in line]
        raise Broken((errors or [f"it exited with status {done.returncode}"])[0])


def _write_planted_split(folder: Path) -> Path:
    walks = [
        [chain * LINKS + (first + step) % LINKS for step in range(LINKS)]
        for first in range(LINKS)
        for chain in range(CHAINS)
    ]
    back_and_forth = [[walk[0], walk[1], walk[0], walk[2]] for walk in walks]  # all edge types
    files = {
        TRAIN: back_and_forth + walks * 4,
        TEST: ([walk[:n] for walk in walks for n in (1, 2, 3)], [t for w in walks for t in w[1:]]),
        CATEGORIES: {item: item % 7 for item in range(ITEMS)},
    }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(pickle.dumps(content))
    return folder


if __name__ == "__main__":
    for run_options in json.loads(sys.argv[1]):
        train(**run_options)
