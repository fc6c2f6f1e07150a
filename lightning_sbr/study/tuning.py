"""Searching for a model's best settings, on validation alone."""

import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import optuna
import polars as pl
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from lightning_sbr.config import as_yaml, combine, names_in, resolve
from lightning_sbr.data import open_data
from lightning_sbr.display import note, show_table
from lightning_sbr.errors import UserError
from lightning_sbr.files import read_json, write_json, write_text
from lightning_sbr.interrupts import sigterm_interrupts
from lightning_sbr.metrics import merit
from lightning_sbr.models import Model, code_fingerprint, find_model
from lightning_sbr.recipes import default_recipe
from lightning_sbr.settings import Between, Settings, flatten, name_with, require
from lightning_sbr.study.child import POLL_SECONDS, Child
from lightning_sbr.study.identity import identity

FORMAT = 1  # of tuning.json and the journal beside it
MARKER = "tuning.json"


def tune(
    model: str | type[Model] | None = None,
    data: Any = None,
    *,
    trials: int = 20,
    out: str | PathLike[str] | None = None,
    arguments: Sequence[str] = (),
    **options: Any,
) -> Path:
    """Search until there are `trials` trials, and return the file of the best recipe.

    The first trial is the paper's recipe, and the second is `tuned`, which the others then vary.
    Settings that you give, as for `train`, hold in all of them. The same call goes on with a search
    that was interrupted.
    """
    if trials < 1:
        raise UserError("--trials must be at least 1.")
    search = Search({"model": model, "data": data, **options}, arguments)
    name = f"tune-{search.base.model['name']}-{Path(search.base.data['name']).name}"
    folder = Path(out or Path("runs", name)).expanduser()
    search.claim(folder)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with FileLock(folder / ".lock", timeout=0), sigterm_interrupts():
            return search.run(folder, trials)
    except Timeout:
        raise UserError(f"{folder} is being searched by another process.") from None


def search_space(kind: type[Model]) -> dict[str, Any]:
    """What the class and its parents declare: a list of choices, or a `Between`, per setting."""
    spaces = (vars(parent).get("search_space", {}) for parent in reversed(kind.__mro__))
    return {name: values for space in spaces for name, values in space.items()}


class Search:
    def __init__(self, options: dict[str, Any], arguments: Sequence[str]) -> None:
        self.given, self.arguments = {"recipe": "tuned"} | combine(None, options), list(arguments)
        self.base = self.settings({})
        require(self.base.select, "select", "true in a search: validation picks each trial's epoch")
        self.space = search_space(find_model(self.base.model["name"])[1])
        if self.base.first:
            first = search_space(find_model(self.base.first["name"])[1])
            self.space |= {name.replace("model.", "first.", 1): v for name, v in first.items()}
        held = {*flatten(options), *names_in(arguments)}
        self.space = {k: v for k, v in self.space.items() if k not in held and self.takes(k, v[-1])}
        if not self.space:
            raise UserError(f"{self.base.model['name']} has nothing left in its `search_space`.")
        recipes = [default_recipe(self.base.model["name"]), self.base.recipe]
        if options.get("recipe") not in (None, self.base.recipe):  # a file, which settles it
            recipes = [self.base.recipe]
        self.starts = [name for name in dict.fromkeys(recipes) if self.takes("recipe", name)]

    def settings(self, choices: Mapping[str, Any]) -> Settings:
        return resolve(self.given | dict(choices), self.arguments)

    def takes(self, name: str, value: Any) -> bool:
        """Not every setting goes with every other, such as label smoothing with a pairwise loss."""
        try:
            return bool(self.settings({name: value}))
        except UserError:
            return False

    def claim(self, folder: Path) -> None:
        """Make the folder this search's, or check that it is."""
        marker, fingerprint = folder / MARKER, open_data(**self.base.data).split.fingerprint
        content = {"fingerprint": fingerprint, "settings": identity(flatten(asdict(self.base)))}
        if marker.exists():
            stored = read_json(marker, FORMAT)
            if (stored["fingerprint"], identity(stored["settings"])) != tuple(content.values()):
                raise UserError(f"{folder} searched other settings or data. Choose another --out.")
            self._require_unedited(folder)
        elif folder.exists() and any(folder.iterdir()):
            raise UserError(f"{folder} is not empty. Choose a new or empty folder for --out.")
        write_json({"format": FORMAT, **content, "code": code_fingerprint(self.base)}, marker)

    def _require_unedited(self, folder: Path) -> None:
        code = code_fingerprint(self.base)
        if read_json(folder / MARKER, FORMAT).get("code", code) != code:
            raise UserError(
                f"The model was edited since {folder} began. Undo that, or choose another --out."
            )

    def run(self, folder: Path, trials: int) -> Path:
        study = optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(folder / "journal.log"))),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=2),
            study_name="search",
            direction="maximize",
            load_if_exists=True,
        )
        interrupted = study.get_trials(states=[TrialState.RUNNING])
        for number in [trial.number for trial in interrupted] + list(
            range(len(study.trials), trials)
        ):
            self._require_unedited(folder)
            # Seeded anew for each trial, so that an interruption changes nothing.
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=6, seed=(self.base.seed + number) % 2**32
            )
            resumed = [optuna.Trial(study, t._trial_id) for t in interrupted if t.number == number]
            self._try(study, resumed[0] if resumed else study.ask(), folder)
        return self._conclude(study, folder)

    def _try(self, study: optuna.Study, trial: optuna.Trial, folder: Path) -> None:
        choices: dict[str, Any]
        if trial.number < len(self.starts):
            choices = {"recipe": self.starts[trial.number]}
        else:
            choices = {name: _suggest(trial, name, values) for name, values in self.space.items()}
        trial.set_user_attr("choices", choices)
        settings = replace(self.settings(choices), select=True, refit=False, test=False)
        settings.monitor = self.base.monitor
        settings.wandb.group = settings.wandb.group or folder.name
        child, epochs, pruned = Child(settings, folder / f"trial-{trial.number}", {}), 0, False
        metrics = [f"val/{name}" for name in self.base.monitored]
        # A reranker's curves are its first stage's, which say little about the whole.
        watched = not settings.first
        try:
            while child.running and not pruned:
                time.sleep(POLL_SECONDS)
                if watched and child.run.curves_file.exists():
                    rows = pl.read_csv(child.run.curves_file.read_bytes()).to_dicts()
                    for epochs, row in enumerate(rows[epochs:], epochs + 1):  # noqa: B020
                        trial.report(merit(row, metrics), epochs)
                        pruned |= trial.number >= len(self.starts) and trial.should_prune()
        finally:
            failure = child.stop()
        child.run.model_file.unlink(missing_ok=True)
        if not failure:
            value = merit(child.run.results["validation"], self.base.monitored)
            study.tell(trial, value)
        else:
            study.tell(trial, state=TrialState.PRUNED if pruned else TrialState.FAIL)
            child.run.last_file.unlink(missing_ok=True)
        outcome = f"{value:.2f}" if not failure else "pruned" if pruned else f"FAILED ({failure})"
        note(name_with(f"Trial {trial.number}: {outcome} ", choices))

    def _conclude(self, study: optuna.Study, folder: Path) -> Path:
        complete = study.get_trials(states=[TrialState.COMPLETE])
        if not complete:
            raise UserError(f"Every trial failed. Their logs are in {folder}.")
        complete.sort(key=lambda trial: -(trial.value or 0))
        rows = [[t.number, t.value, name_with("", t.user_attrs["choices"])] for t in complete[:5]]
        show_table(
            ["trial", f"validation {' and '.join(self.base.monitored)}", ""], rows, numbers=False
        )
        best = self.settings(complete[0].user_attrs["choices"])
        best.monitor = self.base.monitor
        recipe = folder / "recipe.yaml"
        write_text(as_yaml(best), recipe)
        note(f"Train and test the best with: sbr train --recipe {shlex.quote(str(recipe))}")
        return recipe


def _suggest(trial: optuna.Trial, name: str, values: Any) -> Any:
    if isinstance(values, Between):
        return float(f"{trial.suggest_float(name, *values, log=values.low > 0):.3g}")
    return trial.suggest_categorical(name, values)
