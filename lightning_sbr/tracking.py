"""Weights & Biases: one W&B run per run, which never prompts, waits for long or ends the run."""

import os
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from lightning_sbr.curves import Row
from lightning_sbr.display import note
from lightning_sbr.progress import Progress
from lightning_sbr.settings import Settings, WandbSettings

if TYPE_CHECKING:
    import wandb

START_SECONDS, FINISH_SECONDS = 10, 30


class Tracker:
    """Sends numbers to a W&B run, if there is one. The run folder has them all in any case."""

    def __init__(self, run: "wandb.Run | None" = None) -> None:
        self.run = run

    def log(self, row: Row) -> None:
        """Each stage has curves of its own."""
        values = {f"{row['stage']}/{name}": value for name, value in row.items() if name != "stage"}
        if self.run is not None:
            with suppress(Exception):
                self.run.log(values)

    def summarise(self, values: dict[str, Any]) -> None:
        if self.run is not None:
            with suppress(Exception):
                self.run.summary.update(values)


@contextmanager
def tracking(settings: Settings, folder: Path, progress: Progress, label: str) -> Iterator[Tracker]:
    """One tracker for all stages. A resumed run continues its W&B run."""
    label = f"{label} on {Path(settings.data['name']).name}"  # what the dashboard averages over
    run = _start(settings.wandb, folder, progress.wandb_id, asdict(settings) | {"label": label})
    if run is None:
        yield Tracker()
        return
    for stage in ("select", "refit"):
        run.define_metric(f"{stage}/*", step_metric=f"{stage}/epoch", step_sync=False)
        run.define_metric(f"{stage}/step_loss", step_metric=f"{stage}/step", step_sync=False)
    tracker, exit_code = Tracker(run), 1
    if not run.resumed:  # offline files cannot be appended to, so each tells the whole story
        for row in progress.curves:
            tracker.log(row)
    try:
        yield tracker
        exit_code = 0
    finally:
        with suppress(Exception):
            run.finish(exit_code)


def log_results(settings: WandbSettings, folder: Path, data: str, table: pl.DataFrame) -> None:
    """A study's final table of one data set, as one more run in its group."""
    if run := _start(settings, folder, uuid.uuid4().hex[:12], {}):
        import wandb  # noqa: PLC0415

        with suppress(Exception), run:
            rows = list(map(list, table.rows()))
            run.log({"data": data, "results": wandb.Table(columns=list(table.columns), data=rows)})


def project_name(chosen: str | None) -> str:
    return chosen or os.environ.get("WANDB_PROJECT") or "lightning_sbr"


def _start(
    settings: WandbSettings, folder: Path, run_id: str, config: dict[str, Any]
) -> "wandb.Run | None":
    if settings.mode == "disabled":
        return None
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline should mean offline
    import wandb  # noqa: PLC0415  (it takes a second, and may not be wanted)

    def init(**mode: Any) -> wandb.Run:
        options = wandb.Settings(
            **mode,
            init_timeout=START_SECONDS if "resume" in mode else 90,
            finish_timeout=FINISH_SECONDS,
            silent=True,
            # Only settings and numbers leave the machine: error messages may quote users' ids.
            console="off",
            save_code=False,
            disable_git=True,
        )
        return wandb.init(
            id=run_id,
            name=folder.resolve().name,
            dir=folder.resolve(),  # its service keeps the working directory that it started in
            project=project_name(settings.project),
            entity=settings.entity,
            group=settings.group,
            config=config,
            settings=options,
            reinit="create_new",
        )

    # W&B's failures are of many kinds, and none of them is worth a run.
    try:
        configured = wandb.setup(wandb.Settings(silent=True)).settings.mode
        if configured == "disabled":
            return None
        may_upload = settings.mode == "auto" and configured not in ("offline", "dryrun")
        if may_upload and wandb.login(prompt=False, verify=False):
            run = init(resume="allow")
            note(f"W&B: {run.url}")
            return run
    except Exception as error:
        note(f"W&B did not start online ({type(error).__name__}).")
        with suppress(Exception):
            wandb.teardown()  # or its service would keep trying, and hold on to the run's id
    try:
        run = init(mode="offline")
    except Exception as error:
        note(f"W&B did not start ({error}). The curves are in metrics.csv.")
        return None
    note(
        f"W&B is offline. To upload this run later: wandb sync {shlex.quote(run.settings.sync_dir)}"
    )
    return run
