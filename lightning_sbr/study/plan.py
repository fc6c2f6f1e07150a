"""A study's YAML file, and the runs that it asks for."""

import hashlib
import json
import math
import re
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from lightning_sbr.config import combine, names_in, resolve
from lightning_sbr.errors import UserError, suggest
from lightning_sbr.files import read_yaml
from lightning_sbr.models import code_fingerprint
from lightning_sbr.settings import Settings, flatten, name_with
from lightning_sbr.study.identity import identity

KEYS = ("title", "models", "data", "seeds", "recipe", "settings", "vary", "baseline", "optional")
MAX_RUNS = 10_000


@dataclass
class Job:
    """One run."""

    label: str  # its row in the tables, without `varied`
    data: str  # its table
    varied: dict[str, Any]
    settings: Settings

    @property
    def identity(self) -> dict[str, Any]:
        return identity(flatten(asdict(self.settings)))

    @property
    def code(self) -> str | None:
        return code_fingerprint(self.settings)

    def folder_name(self, fingerprint: str | None) -> str:
        """The same in every process, and another whenever the settings, data or code change."""
        content = json.dumps([self.identity, fingerprint], sort_keys=True) + (self.code or "")
        words = re.sub(
            r"\W+", "-", f"{self.label[:40]} {self.data[:40]} {self.settings.seed}", flags=re.A
        )
        return f"{words.strip('-')}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"

    @property
    def row(self) -> str:
        return name_with(self.label, self.varied)

    def __str__(self) -> str:
        return f"{self.row} on {self.data}, seed {self.settings.seed}"


@dataclass
class Study:
    name: str
    title: str
    baseline: str | None
    optional: list[str]  # data sets that are used only if their files are at hand
    jobs: list[Job]

    @classmethod
    def read(cls, path: Path, arguments: tuple[str, ...] = ()) -> Self:
        """Every run's settings are checked now. Command-line `arguments` apply to all of them."""
        content = read_yaml(path, "a study: `models`, `data` and `seeds`")
        for key in content:
            if key not in KEYS:
                hint = suggest(str(key), KEYS) or " Settings of the runs go under `settings`."
                raise UserError(f"{path} has the unknown key {key!r}.{hint}")
        try:
            entries = _listed(content.get("models"), "models")
            jobs = [job for entry in entries for job in _jobs(path.stem, content, entry, arguments)]
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        if len(set(map(str, jobs))) < len(jobs):
            names = list(map(str, jobs))
            twice = next(name for name in names if names.count(name) > 1)
            raise UserError(f"{path} asks twice for {twice}. Give each entry its own `label`.")
        baseline, labels = content.get("baseline"), [job.label for job in jobs]
        if baseline is not None and not any(str(baseline) in (job.label, job.row) for job in jobs):
            raise UserError(f"{path} has no row {baseline!r}.{suggest(str(baseline), labels)}")
        optional = _listed(content["optional"], "optional") if "optional" in content else []
        used = [job.settings.data["name"] for job in jobs]
        if stray := [str(name) for name in optional if name not in used]:
            raise UserError(f"{path} has no data {stray[0]!r}.{suggest(stray[0], used)}")
        title = str(content.get("title", path.stem))
        return cls(path.stem, title, baseline and str(baseline), optional, jobs)


def _jobs(name: str, study: dict[str, Any], entry: Any, arguments: tuple[str, ...]) -> list[Job]:
    own = dict(entry) if isinstance(entry, dict) else {"model": entry}
    label = own.pop("label", None)
    data_sets = _listed(own.pop("data", study.get("data")), "data")
    seeds = _listed(own.pop("seeds", study.get("seeds", 0)), "seeds")
    vary = _mapping(own.pop("vary", study.get("vary")), "vary")
    own = flatten({"model": own} if "name" in own else own)
    if not own.get("model.name"):
        raise UserError(f"The entry {entry} names no `model`.")
    shared = {"recipe": study.get("recipe"), "wandb.group": name}
    shared |= _mapping(study.get("settings"), "settings")
    typed = set(names_in(arguments))
    if "recipe" in typed:
        raise UserError("A study takes its recipes from `recipe` in its file.")
    if "seed" in {*shared, *own, *vary, *typed}:
        raise UserError("A study takes its seeds from `seeds` alone.")
    if twice := (vary.keys() & own.keys()) | (typed & {*vary, *own}):
        raise UserError(f"{min(twice)} is set twice, so a row would not be what its name says.")
    grid = [_listed(values, key) for key, values in vary.items()]
    if math.prod(map(len, [data_sets, seeds, *grid])) > MAX_RUNS:
        raise UserError(f"It asks for more than the limit of {MAX_RUNS:,} runs of one model.")

    jobs = []
    changes = {key: value for key, value in own.items() if key != "model.name"}
    for data, values in product(data_sets, product(*grid)):
        source = dict(data) if isinstance(data, dict) else {"name": data}
        if not source.get("name"):
            raise UserError(f"The data entry {data} has no `name`.")
        table, varied = source.pop("label", None), dict(zip(vary, values, strict=True))
        options = shared | flatten({"data": source}) | own | varied
        settings = resolve(combine(None, options), arguments)
        row = str(label or name_with(settings.model["name"], changes))
        table = str(table or Path(settings.data["name"]).name)
        if data_options := {
            k[5:]: v for k, v in (changes | varied).items() if k.startswith("data.")
        }:
            table = name_with(table, data_options)  # another split has another table
        for seed in seeds:
            if type(seed) is not int:
                raise UserError(f"A seed must be a whole number, not {seed!r}.")
            jobs.append(Job(row, table, varied, replace(settings, seed=seed)))
    return jobs


def _listed(value: Any, key: str) -> list[Any]:
    if value is None or value == []:
        raise UserError(f"`{key}` must list at least one value.")
    return value if isinstance(value, list) else [value]


def _mapping(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise UserError(f"`{key}` must hold settings as `name: value` lines.")
    return flatten(value or {})
