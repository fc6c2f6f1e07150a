"""The protocol: select the epoch on validation, refit on all training sessions, test once."""

import platform
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from os import PathLike
from typing import Any

from lightning_sbr import __version__
from lightning_sbr.config import changes, combine, resolve
from lightning_sbr.data import open_data
from lightning_sbr.data.logs.tables import Frame
from lightning_sbr.devices import describe_hardware, on_gpu, processes, quiet_lightning
from lightning_sbr.display import note, show_reading, show_results
from lightning_sbr.errors import UserError
from lightning_sbr.evaluation import Evaluation, rank_test_set
from lightning_sbr.interrupts import interruptible
from lightning_sbr.memory import peak_gigabytes, peak_gpu_gigabytes, reset_gpu_peak
from lightning_sbr.models import MODELS, Model, code_fingerprint
from lightning_sbr.progress import Progress
from lightning_sbr.runs import Run
from lightning_sbr.settings import PLACEMENT, Settings, flatten, name_with
from lightning_sbr.stages import Stages, build_model
from lightning_sbr.tracking import Tracker, tracking

VARYING = ("model.", "first.", "scoring.", "loss.name", "optimizer.name")


def train(
    model: str | type[Model] | dict[str, Any] | None = None,
    data: str | PathLike[str] | Frame | dict[str, Any] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    config: str | PathLike[str] | None = None,
    arguments: Sequence[str] = (),
    **options: Any,
) -> Run:
    """Train, test and write a run folder, as `sbr train` does.

    Args:
        model: A name, an import path or a class, or a dict with that as `name` and the model's
            arguments. By default srmgnn.
        data: A name, a file, a folder or a frame, or a dict likewise. By default demo.
        out: A new or empty folder. By default the next free one under runs/.
        config: A YAML file of settings, such as an earlier run's config.yaml.
        arguments: Settings in the command line's spelling.
        options: Any of `Settings`, such as `seed=1` or `trainer={"max_epochs": 2}`.
    """
    settings = resolve(combine(config, {"model": model, "data": data, **options}), arguments)
    return _carry_out(settings, out=out)


def resume(run: str | PathLike[str], *, arguments: Sequence[str] = (), **options: Any) -> Run:
    """Go on with an interrupted run, from its last finished epoch."""
    opened = Run.open(run)
    if opened.finished:
        note(f"{opened.folder} is finished already.")
        show_results(opened.results, opened.folder)
        return opened
    settings = resolve(combine(opened.config_file, options), arguments)
    stored = opened.config
    for name, value in flatten(asdict(settings)).items():
        if value != stored.get(name, value) and not name.startswith(PLACEMENT):
            raise UserError(
                f"A resumed run keeps its settings, and its {name} is {stored[name]}. For other "
                f"settings, start a new run with --config {shlex.quote(str(opened.config_file))}."
            )
    return _carry_out(settings, resumed=opened)


def _carry_out(
    settings: Settings, *, out: str | PathLike[str] | None = None, resumed: Run | None = None
) -> Run:
    """Every process runs this. Only the first touches the folder, W&B and the terminal."""
    code = code_fingerprint(settings, running=True)  # before its author goes on editing
    with quiet_lightning(), ExitStack() as stack:
        # Whatever can be refused is refused here, before there is a folder or a second process.
        fabric = stack.enter_context(processes(settings.trainer))
        data = open_data(**settings.data, batch_size=settings.batch_size, seed=settings.seed)
        data.shuffle, data.validate = settings.shuffle, settings.holds_out
        data.for_reranker = bool(settings.first)
        data.check(fabric.world_size)
        build_model(settings, data.catalogue)
        loss = settings.loss.for_catalogue(len(data.catalogue))

        shared: Any = None
        if fabric.is_global_zero:
            run = resumed or Run.create(out, settings)
            stack.enter_context(run.locked())
            shared = run, Progress.of(run, data.split.fingerprint, code)
            run.write_config(settings)  # a resumed run's data or devices may have moved
        fabric.launch()
        run, progress = fabric.broadcast(shared) if fabric.world_size > 1 else shared

        tracker = Tracker()
        if fabric.is_global_zero:
            note(f"Training {settings.model['name']} on {settings.data['name']} in {run.folder}")
            show_reading(data.split.facts.get("columns"), data.split.steps)
            if loss.name == "sampled_softmax" != settings.loss.name:
                note(
                    f"With {len(data.catalogue):,} items, the softmax is sampled. "
                    "--loss.name cross_entropy trains on all of them."
                )
            label = name_with(f"{settings.model['name']} ({settings.recipe})", _variant(settings))
            tracker = stack.enter_context(tracking(settings, run.folder, progress, label))
        stages = Stages(settings, data, run, progress, tracker)
        reset_gpu_peak()
        try:
            with interruptible():
                model = stages.fit()
                if fabric.is_global_zero:
                    run.save_model(model, settings)
                testing = settings.test and data.split.tested
                tested = rank_test_set(model, data, settings.trainer) if testing else None
        except KeyboardInterrupt:
            if fabric.is_global_zero:
                note(f"Stopped. Go on with: sbr train --resume {shlex.quote(str(run.folder))}")
            raise
        if fabric.is_global_zero:
            _finish(stages, model, tested)
        fabric.barrier()
    return Run(run.folder)


def _finish(stages: Stages, model: Model, tested: Evaluation | None) -> None:
    settings, progress, run = stages.settings, stages.progress, stages.run
    curves = progress.curves
    examples, seconds = (sum(row[name] for row in curves) for name in ("examples", "seconds"))
    results = {
        "model": settings.model["name"],
        **({"first": settings.first["name"]} if settings.first else {}),
        "data": settings.data["name"],
        "recipe": settings.recipe,
        "changes": _variant(settings),
        "seed": settings.seed,
        "epochs": progress.selected_epoch or len(curves),
        "validation": progress.validation,
        "test": tested and tested.scores,
        "trained_until": stages.data.split.facts.get("trained_until"),
        "coverage": tested and tested.coverage,
        "train_examples_per_s": round(examples / seconds, 1) if curves else None,
        "seconds_per_epoch": round(curves[-1]["seconds"], 2) if curves else None,
        "test_examples_per_s": tested and round(tested.examples_per_s, 1),
        "seconds": round(progress.elapsed(), 1),
        "parameters": sum(weights.numel() for weights in model.parameters()),
        "peak_memory_gb": round(peak_gigabytes(), 2),
        "peak_gpu_memory_gb": round(peak_gpu_gigabytes(), 3) if on_gpu(settings.trainer) else None,
        "fingerprint": progress.fingerprint,
        "code": "+".join(progress.codes) or None,
        "counts_differ": stages.data.counts_differ,
        "versions": {
            "lightning_sbr": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "lightning")},
        },
        "hardware": describe_hardware(settings.trainer),
    }
    run.write_curves(curves)
    if tested:
        run.write_ranks(tested.ranks)
    run.write_results(results)  # from here on the run counts as finished
    run.last_file.unlink()
    show_results(results, run.folder)
    parts = {"validation": progress.validation or {}, "test": tested.scores if tested else {}}
    scores = {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}
    stages.tracker.summarise({**results, **scores})


def _variant(settings: Settings) -> dict[str, Any]:
    """The changes to a built-in model's recipe that make it another model than its paper's."""
    if not {part["name"] for part in (settings.model, settings.first) if part} <= MODELS.keys():
        return {}
    changed = changes(flatten(asdict(settings))).items()
    return {name: value for name, value in changed if name.startswith(VARYING)}
