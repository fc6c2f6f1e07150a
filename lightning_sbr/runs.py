"""The run folder: complete by itself, movable, and never overwritten by another run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

import filelock
import polars as pl

from lightning_sbr.config import as_yaml, make_model
from lightning_sbr.data import Catalogue
from lightning_sbr.errors import UserError
from lightning_sbr.files import atomic, checked, load_tensors, save_tensors, write_json, write_text
from lightning_sbr.folder import FORMAT, RunFolder
from lightning_sbr.models import MODELS, Model
from lightning_sbr.settings import Settings


class Run(RunFolder):
    """A run folder, at any point of its life."""

    @classmethod
    def create(cls, folder: str | PathLike[str] | None, settings: Settings) -> Self:
        """Claim an empty folder; by default the next free runs/<model>-<data>-<number>."""
        if folder is None:
            folder = _new_folder(f"{settings.model['name']}-{Path(settings.data['name']).name}")
        run = cls(folder)
        if run.folder.is_file():
            raise UserError(f"{run.folder} is a file. Choose a new or empty folder for --out.")
        if run.config_file.exists():
            hint = "" if run.finished else ", or go on with that run by --resume"
            raise UserError(f"{run.folder} already holds a run. Choose another --out{hint}.")
        run.folder.mkdir(parents=True, exist_ok=True)
        if any(run.folder.iterdir()):
            raise UserError(f"{run.folder} is not empty. Choose a new or empty folder for --out.")
        run.config_file.touch(exist_ok=False)  # fails for the second in a race
        run.write_config(settings)
        return run

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second trainer out. The system lifts the lock if this process is killed."""
        lock = filelock.FileLock(self.folder / ".lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"{self.folder} is still being trained by another process.") from None
        try:
            if self.finished:
                raise UserError(f"{self.folder} has just been finished by another process.")
            for scratch in self.folder.glob(".*.part"):  # left by a kill in mid-write
                scratch.unlink()
            yield
        finally:
            if self.finished:
                Path(lock.lock_file).unlink(missing_ok=True)
            lock.release()

    def write_config(self, settings: Settings) -> None:
        write_text(as_yaml(settings), self.config_file)

    def write_results(self, results: dict[str, Any]) -> None:
        write_json({"format": FORMAT, **results}, self.results_file)

    def write_curves(self, rows: list[dict[str, Any]]) -> None:
        table = (
            pl.DataFrame(rows, infer_schema_length=None) if rows else pl.DataFrame({"stage": []})
        )
        with atomic(self.curves_file) as scratch, scratch.open("wb") as file:
            table.write_csv(file)

    def write_ranks(self, ranks: pl.DataFrame) -> None:
        with atomic(self.ranks_file) as scratch, scratch.open("wb") as file:
            ranks.write_parquet(file)

    def save_model(self, model: Model, settings: Settings) -> None:
        content = {
            "format": FORMAT,
            "model": settings.model,
            "first": settings.first,
            "catalogue": model.catalogue.state(),
            "state_dict": {name: value.cpu() for name, value in model.state_dict().items()},
        }
        model.on_save_checkpoint(content)
        save_tensors(content, self.model_file)

    def load_model(self, model: str | type[Model] | None = None) -> Model:
        """The trained model, on the CPU and in evaluation mode.

        A checkpoint never causes an import. A class of your own must have been imported already,
        or be given as `model`.
        """
        self._require(self.model_file)
        content = self.load_checkpoint(self.model_file)
        parts: dict[str, Any] = {group: content.get(group) for group in ("model", "first")}
        for group, part in parts.items():
            name = part and part["name"]
            if model is not None and group == ("first" if parts["first"] else "model"):
                parts[group] = part | {"name": model}
            elif name and name not in MODELS and name.rpartition(".")[0] not in sys.modules:
                raise UserError(
                    f"This run's model, {name}, is not built in. If you trust that code, allow "
                    f"its import with --model {name}."
                )
        catalogue = Catalogue.from_state(content["catalogue"])
        loaded = make_model(parts["model"], catalogue, parts["first"])
        loaded.on_load_checkpoint(content)
        try:
            loaded.load_state_dict(content["state_dict"])
        except (RuntimeError, AttributeError) as error:
            kind = type(loaded).__name__
            raise UserError(f"{self.model_file} does not fit {kind}: {error}") from error
        return loaded.eval()

    def load_checkpoint(self, path: Path) -> dict[str, Any]:
        return checked(load_tensors(path), path, FORMAT)


def _new_folder(stem: str) -> Path:
    number = 1
    while True:
        folder = Path("runs", f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            number += 1
        else:
            return folder
