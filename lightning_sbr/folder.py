"""The files of a run folder, as far as they can be read without torch."""

from os import PathLike
from pathlib import Path
from typing import Any, Self

from lightning_sbr.errors import UserError
from lightning_sbr.files import read_json, read_yaml
from lightning_sbr.settings import flatten

FORMAT = 2  # of all files in the folder; results.json and both checkpoints carry it


class RunFolder:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self.config_file = self.folder / "config.yaml"
        self.model_file = self.folder / "model.ckpt"
        self.last_file = self.folder / "last.ckpt"
        self.results_file = self.folder / "results.json"
        self.curves_file = self.folder / "metrics.csv"
        self.ranks_file = self.folder / "ranks.parquet"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    @classmethod
    def open(cls, folder: str | PathLike[str]) -> Self:
        run = cls(folder)
        if not run.config_file.is_file():
            raise UserError(f"{run.folder} is not a run folder: it has no config.yaml.")
        return run

    @classmethod
    def all_in(cls, folder: Path) -> list[Self]:
        """The runs at any depth, by path; not those in a hidden scratch folder."""
        runs = [
            cls(file.parent)
            for file in sorted(folder.rglob("config.yaml"))
            if not file.relative_to(folder).match(".*/*/config.yaml")
        ]
        return [run for run in runs if run.finished or run.last_file.exists()]

    @property
    def finished(self) -> bool:
        return self.results_file.exists()

    @property
    def config(self) -> dict[str, Any]:
        """With dotted keys."""
        return read_config(self.config_file)

    @property
    def results(self) -> dict[str, Any]:
        self._require(self.results_file)
        return read_json(self.results_file, FORMAT)

    def _require(self, path: Path) -> None:
        if not path.exists():
            hint = " Finish the run with `sbr train --resume`." if self.last_file.exists() else ""
            raise UserError(f"{self.folder} has no {path.name}.{hint}")


def read_config(path: Path) -> dict[str, Any]:
    config = flatten(read_yaml(path, "settings as `name: value` lines, like a run's config.yaml"))
    # Only a run writes all of these, and only one of format 1 leaves `shuffle` out. What it could
    # not name must stay as it was then, and not follow today's recipes.
    if {"recipe", "trainer.num_nodes", "wandb.group"} <= config.keys() and "shuffle" not in config:
        config.setdefault("optimizer.epsilon", 1e-8)
        if config.get("model.name") == "dsetrec":
            config.setdefault("model.repeats", True)
    return config
