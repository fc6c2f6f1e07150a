"""Carrying out a study: each run that is missing, on the devices at hand."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from os import PathLike
from pathlib import Path
from statistics import fmean

import torch

from lightning_sbr import __version__
from lightning_sbr.data import open_data
from lightning_sbr.display import note, show_table
from lightning_sbr.errors import UserError
from lightning_sbr.files import write_json
from lightning_sbr.folder import RunFolder
from lightning_sbr.interrupts import sigterm_interrupts
from lightning_sbr.study.child import EDITED, POLL_SECONDS, Child
from lightning_sbr.study.gathering import FORMAT, MANIFEST, failure_file, gather, status_of
from lightning_sbr.study.identity import identity
from lightning_sbr.study.plan import Job, Study
from lightning_sbr.study.report import Report
from lightning_sbr.tracking import log_results


@dataclass
class Task:
    job: Job
    run: RunFolder
    fingerprint: str | None  # None if the data cannot be had
    failure: str | None  # ... and why, unless it is optional
    twin: RunFolder | None  # an equal finished run outside the study
    code: str | None  # of a user's model, when the study began


def compare(
    study: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    reuse: str | PathLike[str] = "runs",
    arguments: Sequence[str] = (),
) -> Report:
    """Carry out a study and write its report, as `sbr compare` does.

    Args:
        study: Its YAML file.
        out: Its folder; by default runs/<the file's name>.
        jobs: Runs at a time; by default as many as there are GPUs for, or one.
        reuse: Runs under this folder are copied, if of the same settings, data and code.
        arguments: Settings for every run, in the command line's spelling.
    """
    plan = Study.read(Path(study), tuple(arguments))
    folder = _folder_of(plan, out)
    visible = [path for path in folder.glob("*") if not path.name.startswith(".")]
    if visible and not (folder / MANIFEST).exists():
        raise UserError(f"{folder} is neither empty nor a study's. Choose another --out.")
    slots = _slots(jobs, plan)
    tasks = _lay_out(plan, folder, Path(reuse).expanduser())
    _write_down(plan, tasks, folder)
    place, count = _array_share()
    unique = list({task.run.folder: task for task in tasks}.values())
    with sigterm_interrupts():
        _work_through(unique[place::count], slots)

    report = Report(gather([folder]))
    report.write(folder / "report")
    if count == 1 or all(task.run.finished for task in tasks if task.fingerprint):
        numbers = report.frame().drop("gaps")  # a failure's message may quote users' ids
        for (data,), table in numbers.group_by("data", maintain_order=True):
            log_results(plan.jobs[0].settings.wandb, folder, str(data), table)
    return report


def preview(
    study: str, out: str | None = None, *, reuse: str = "runs", arguments: Sequence[str] = ()
) -> None:
    """Show the state of each run, and write nothing."""
    plan = Study.read(Path(study), tuple(arguments))
    tasks = _lay_out(plan, _folder_of(plan, out), Path(reuse).expanduser())
    rows = ((t.job, f"finished in {t.twin.folder}" if t.twin else status_of(t.run)) for t in tasks)
    show_table(["run", ""], rows, numbers=False)


def _folder_of(plan: Study, out: str | PathLike[str] | None) -> Path:
    return Path(out or Path("runs", plan.name)).expanduser()


def _lay_out(plan: Study, folder: Path, reuse: Path) -> list[Task]:
    """Give each job its folder."""
    fingerprints: dict[str, tuple[str | None, str | None]] = {}
    known, own = [], RunFolder.all_in(folder)
    for run in own + RunFolder.all_in(reuse):
        with suppress(UserError, OSError):  # one damaged run elsewhere is no reason to stop
            if run.finished and (run in own or _reusable(run)):
                results = run.results
                known.append(
                    (identity(run.config), results["fingerprint"], results.get("code"), run)
                )
    tasks = []
    for job in plan.jobs:
        key = json.dumps(job.settings.data, sort_keys=True)
        if key not in fingerprints:
            fingerprints[key] = _fingerprint(job, plan.optional)
        fingerprint, failure = fingerprints[key]
        wanted = job.identity, fingerprint, (code := job.code)
        same = next((run for *found, run in known if tuple(found) == wanted), None)
        inside = same is not None and same.folder.parent.resolve() == folder.resolve()
        name = same.folder.name if same and inside else job.folder_name(fingerprint)
        twin = None if inside else same
        tasks.append(Task(job, RunFolder(folder / name), fingerprint, failure, twin, code))
    return tasks


def _reusable(run: RunFolder) -> bool:
    """Another version might train otherwise, and a report needs the ranks."""
    return run.ranks_file.exists() and run.results["versions"]["lightning_sbr"] == __version__


def _write_down(plan: Study, tasks: list[Task], folder: Path) -> None:
    runs = [
        {
            "label": t.job.label,
            "data": t.job.data,
            "varied": t.job.varied,
            "folder": t.run.folder.name,
        }
        for t in tasks
    ]
    content = {"format": FORMAT, "title": plan.title, "baseline": plan.baseline, "runs": runs}
    write_json(content, folder / MANIFEST)
    for task in tasks:
        if task.failure:
            failure_file(task.run).write_text(task.failure, encoding="utf-8")
        elif task.twin and not task.run.folder.exists():
            _copy(task.twin.folder, task.run.folder)


def _fingerprint(job: Job, optional: list[str]) -> tuple[str | None, str | None]:
    """The data's fingerprint, or why it failed; neither for optional data that is not there."""
    try:
        data = open_data(**job.settings.data)
        if job.settings.data["name"] in optional and not data.at_hand:
            note(f"The files of {job.data} are not here, so its runs are left out.")
            return None, None
        return data.split.fingerprint, None
    except (UserError, OSError) as error:
        note(f"FAILED to read {job.data}: {error}")
        return None, str(error)


def _copy(source: Path, target: Path) -> None:
    """The copy appears whole. Another task of an array may have made it first."""
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        copy = shutil.copytree(source, Path(scratch, "run"), ignore=shutil.ignore_patterns("wandb"))
        with suppress(OSError):
            Path(copy).rename(target)


def _array_share() -> tuple[int, int]:
    """This task's place in a SLURM job array, and the array's size."""
    if "SLURM_ARRAY_TASK_ID" not in os.environ:
        return 0, 1
    task, first, last, step, count = (
        int(os.environ.get(f"SLURM_ARRAY_TASK_{name}", default))
        for name, default in {"ID": 0, "MIN": 0, "MAX": -1, "STEP": 1, "COUNT": 1}.items()
    )
    if last >= 0 and len(range(first, last + 1, step)) != count:
        raise UserError("The SLURM array must be a plain range, such as --array 0-7.")
    return (task - first) // step, count


def _slots(jobs: int | None, plan: Study) -> list[dict[str, str]]:
    """An environment for each run at a time, which gives it its own GPUs and share of the cores."""
    if jobs is not None and jobs < 1:
        raise UserError("--jobs must be at least 1.")
    trainers = [job.settings.trainer for job in plan.jobs]
    gpus = list(map(str, range(torch.cuda.device_count())))
    if gpus and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
        gpus = visible.split(",")[: len(gpus)]
    each = max(trainer.devices for trainer in trainers)
    on_cpu = all(trainer.accelerator == "cpu" for trainer in trainers)
    groups = [] if on_cpu else [gpus[n : n + each] for n in range(0, len(gpus) - each + 1, each)]
    count = jobs or len(groups) or 1
    threads = (
        {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // count, 1))} if count > 1 else {}
    )
    return [
        threads | ({"CUDA_VISIBLE_DEVICES": ",".join(groups[n % len(groups)])} if groups else {})
        for n in range(count)
    ]


def _work_through(tasks: list[Task], slots: list[dict[str, str]]) -> None:
    waiting = [task for task in tasks if task.fingerprint and not task.run.finished]
    note(f"{sum(task.run.finished for task in tasks)} of {len(tasks)} runs are finished already.")
    busy: dict[int, tuple[Task, Child]] = {}
    try:
        while waiting or busy:
            for slot, (task, child) in list(busy.items()):
                if not child.running:
                    del busy[slot]
                    if failure := child.stop():
                        _fail(task, failure, f" (see {child.log})")
            for slot in [slot for slot in range(len(slots)) if slot not in busy][: len(waiting)]:
                left = _time_left(
                    [*waiting, *(task for task, _ in busy.values())], tasks, len(slots)
                )
                task = waiting.pop(0)
                if task.job.code != task.code:  # its process would load the new text
                    _fail(task, EDITED)
                    continue
                note(f"Running {task.job}. {len(waiting)} more to start{left}.")
                failure_file(task.run).unlink(missing_ok=True)
                busy[slot] = task, Child(task.job.settings, task.run.folder, slots[slot])
            time.sleep(POLL_SECONDS)
    finally:
        for _, child in busy.values():
            child.stop()


def _fail(task: Task, failure: str, hint: str = "") -> None:
    failure_file(task.run).write_text(failure, encoding="utf-8")
    note(f"FAILED {task.job}: {failure}{hint}")


def _time_left(open_tasks: list[Task], tasks: list[Task], slots: int) -> str:
    """Each open run is taken to last as long as the finished ones that are most like it."""
    done = [(task.job, task.run.results["seconds"]) for task in tasks if task.run.finished]

    def guess(job: Job) -> float:
        likeness = [2 * (other.label == job.label) + (other.data == job.data) for other, _ in done]
        best = max(likeness)
        return fmean(
            seconds for (_, seconds), like in zip(done, likeness, strict=True) if like == best
        )

    if not done:
        return ""
    seconds = sum(guess(task.job) for task in open_tasks) / min(slots, len(open_tasks))
    return f", about {timedelta(seconds=round(seconds))} left"
