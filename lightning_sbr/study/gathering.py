"""Finding runs, and sorting them into the rows of tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from lightning_sbr.display import note
from lightning_sbr.errors import UserError
from lightning_sbr.files import read_json
from lightning_sbr.folder import RunFolder
from lightning_sbr.settings import name_with
from lightning_sbr.study.floor import FLOOR, floor_beside
from lightning_sbr.study.identity import identity

MANIFEST, FORMAT = "study.json", 1
PUBLISHED = yaml.safe_load((files(__package__) / "published.yaml").read_bytes())


@dataclass
class Row:
    """The runs of one model and setting on one data set, which differ only in their seed."""

    label: str
    data: str
    varied: dict[str, Any] = field(default_factory=dict)  # by a study's sweep
    runs: list[RunFolder] = field(default_factory=list)  # finished and tested
    results: list[dict[str, Any]] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # why each of the others is missing

    @property
    def name(self) -> str:
        return name_with(self.label, self.varied)

    @property
    def published(self) -> list[float] | None:
        first = self.results[0] if self.results else {}
        if not first or self.varied or first.get("changes") or first.get("counts_differ"):
            return None
        figures: dict[str, list[float]] = PUBLISHED.get(benchmark(first), {})
        return figures.get(first["model"])

    def add(self, run: RunFolder) -> None:
        if not run.finished or not (results := run.results)["test"]:
            self.gaps.append(status_of(run))
        elif self.runs and _experiment(run) != _experiment(self.runs[0]):
            raise UserError(
                f"{self.runs[0].folder} and {run.folder} are both {self.name!r}, with different "
                "settings. Report on them separately, or give them different labels."
            )
        elif any(
            all(results[k] == other[k] for k in ("seed", "fingerprint")) for other in self.results
        ):
            note(f"{run.folder} repeats a run of the table, and is left out.")
        else:
            self.runs.append(run)
            self.results.append(results)


@dataclass
class Gathered:
    tables: dict[str, list[Row]]  # by data set
    title: str = "Results"
    baseline: str | None = None


def _experiment(run: RunFolder) -> dict[str, Any]:
    """What a row's runs share. Their data is compared by its fingerprint."""
    return {k: v for k, v in identity(run.config).items() if not k.startswith(("seed", "data."))}


def benchmark(results: dict[str, Any]) -> str:
    return str(results["data"]).removesuffix("_raw")


def failure_file(run: RunFolder) -> Path:
    return run.folder.with_name(f"{run.folder.name}.failed")


def status_of(run: RunFolder) -> str:
    if run.finished:
        return "finished" if run.results["test"] else "not tested"
    if failure_file(run).exists():
        return f"failed: {failure_file(run).read_text(encoding='utf-8')}"
    return "unfinished" if run.config_file.exists() else "not run"


def gather(paths: Sequence[str | PathLike[str]], *, floor: bool = True) -> Gathered:
    """From the folders of studies, of runs, or that hold runs at any depth."""
    gathered, rows, loose = Gathered({}), dict[tuple[str, str], Row](), []
    for path in (Path(path).expanduser() for path in paths):
        if (path / MANIFEST).is_file():
            study = read_json(path / MANIFEST, FORMAT)
            gathered = Gathered({}, study["title"], study["baseline"])
            for listed in study["runs"]:
                run, row = RunFolder(path / listed.pop("folder")), Row(**listed)
                rows.setdefault((row.data, row.name), row).add(run)
        elif found := RunFolder.all_in(path):
            loose += found
        else:
            raise UserError(f"{path} holds no run and no study. `sbr compare` carries one out.")
    for row, run in _sort_out(loose):
        rows.setdefault((row.data, row.name), row).add(run)
    for row in rows.values():
        gathered.tables.setdefault(row.data, []).append(row)
    for data, table in gathered.tables.items():
        _require_one_split(data, table)
        if floor:
            _add_floor(table)
    return gathered


def _sort_out(runs: Iterable[RunFolder]) -> Iterable[tuple[Row, RunFolder]]:
    """Name each run by its model, and by what sets it apart from that model's others."""
    families = defaultdict(list)
    for run in runs:
        settings = identity(run.config)
        if "model.name" in settings and "data.name" in settings:
            key = settings["model.name"], Path(settings["data.name"]).name, settings["recipe"]
            families[key].append((settings, run))
    for (model, data, recipe), members in families.items():
        first = members[0][0]
        differing = [
            name
            for name in {name: None for settings, _ in members for name in settings}
            if name != "seed" and not name.startswith("data.")
            if any(settings.get(name) != first.get(name) for settings, _ in members)
        ]
        label = model if recipe == "paper" else f"{model} ({recipe})"
        codes = {run.folder: run.results.get("code") for _, run in members if run.finished}
        edited = len(set(codes.values())) > 1
        for settings, run in members:
            changes = run.results.get("changes", {}) if run.finished else {}
            changes |= {name: settings.get(name) for name in differing}
            changes |= {"code": codes.get(run.folder)} if edited else {}
            yield Row(name_with(label, changes), data), run


def _require_one_split(data: str, table: list[Row]) -> None:
    splits = {
        results["fingerprint"]: run.folder
        for row in table
        for run, results in zip(row.runs, row.results, strict=True)
    }
    if len(splits) > 1:
        one, other, *_ = splits.values()
        raise UserError(
            f"{one} and {other} were run on different splits of {data}, so their scores cannot "
            "share a table. Report on them separately."
        )


def _add_floor(table: list[Row]) -> None:
    """On a benchmark, every model is to be seen beside S-POP, which takes seconds to run."""
    results = [results for row in table for results in row.results]
    if not results or benchmark(results[0]) not in PUBLISHED:
        return
    if any(each["model"] == FLOOR for each in results):
        return
    row = Row(f"{FLOOR} (floor)", table[0].data)
    try:
        row.add(floor_beside(next(run for row in table for run in row.runs)))
    except (UserError, OSError) as error:
        row.gaps.append(f"not run: {error}")
        note(f"S-POP could not be run as the floor. {error}")
    table.append(row)
