"""The protocol: select the epoch on validation, refit on all training sessions, test once."""

import math
import platform
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from importlib.metadata import version
from os import PathLike
from typing import Any

from lightning import Callback, seed_everything

from lightning_sbr import __version__
from lightning_sbr.callbacks import EarlyStopping, SeedEpochs, StepDecay
from lightning_sbr.config import combine, flatten, make_model, read_config, resolve
from lightning_sbr.curves import Curves
from lightning_sbr.data import Catalogue, SessionData, open_data
from lightning_sbr.devices import describe_hardware, make_trainer, processes, quiet_lightning
from lightning_sbr.display import ProgressBar, note, show_results
from lightning_sbr.errors import UserError
from lightning_sbr.evaluation import Evaluation, rank_test_set
from lightning_sbr.interrupts import interruptible
from lightning_sbr.metrics import RankingMetrics
from lightning_sbr.models import Model, NeuralModel
from lightning_sbr.progress import Progress, SaveProgress
from lightning_sbr.runs import Run
from lightning_sbr.settings import Settings
from lightning_sbr.tracking import Tracker, tracking

# The settings that say where a run happens rather than what it is.
MAY_CHANGE_ON_RESUME = (
    "data.name",
    "data.folder",
    "wandb.",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.strategy",
    "trainer.enable_progress_bar",
)


def train(
    model: str | type[Model] | dict[str, Any] | None = None,
    data: str | PathLike[str] | dict[str, Any] | None = None,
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
        data: A name or a folder, or a dict likewise. By default demo.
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
    stored = read_config(opened.config_file)
    for name, value in flatten(asdict(settings)).items():
        if value != stored.get(name, value) and not name.startswith(MAY_CHANGE_ON_RESUME):
            raise UserError(
                f"A resumed run keeps its settings, and its {name} is {stored[name]}. For other "
                f"settings, start a new run with --config {shlex.quote(str(opened.config_file))}."
            )
    return _carry_out(settings, resumed=opened)


def build_model(settings: Settings, catalogue: Catalogue) -> Model:
    """An untrained model, the same for the same seed."""
    seed_everything(settings.seed, verbose=False)
    model = make_model(settings.model, catalogue)
    model.metrics = RankingMetrics(settings.ks)
    if isinstance(model, NeuralModel):
        model.learn_with(settings.optimizer, settings.loss)
    return model


def _carry_out(
    settings: Settings, *, out: str | PathLike[str] | None = None, resumed: Run | None = None
) -> Run:
    """Every process runs this. Only the first touches the folder, W&B and the terminal."""
    with quiet_lightning(), ExitStack() as stack:
        # Whatever can be refused is refused here, before there is a folder or a second process.
        fabric = stack.enter_context(processes(settings.trainer))
        data = open_data(**settings.data, batch_size=settings.batch_size, seed=settings.seed)
        data.validate = settings.select
        data.check(fabric.world_size)
        build_model(settings, data.catalogue)

        shared: Any = None
        if fabric.is_global_zero:
            run = resumed or Run.create(out, settings)
            stack.enter_context(run.locked())
            shared = run, Progress.of(run, data.split.fingerprint)
            run.write_config(settings)  # a resumed run's data or devices may have moved
        fabric.launch()
        run, progress = fabric.broadcast(shared) if fabric.world_size > 1 else shared

        tracker = Tracker()
        if fabric.is_global_zero:
            note(f"Training {settings.model['name']} on {settings.data['name']} in {run.folder}")
            tracker = stack.enter_context(tracking(settings, run.folder, progress))
        stages = _Stages(settings, data, run, progress, tracker)
        try:
            with interruptible():
                model = stages.fit()
                if fabric.is_global_zero:
                    run.save_model(model, settings)
                tested = rank_test_set(model, data, settings.trainer) if settings.test else None
        except KeyboardInterrupt:
            if fabric.is_global_zero:
                note(f"Stopped. Go on with: sbr train --resume {shlex.quote(str(run.folder))}")
            raise
        if fabric.is_global_zero:
            stages.finish(model, tested)
        fabric.barrier()
    return Run(run.folder)


@dataclass
class _Stages:
    settings: Settings
    data: SessionData
    run: Run
    progress: Progress
    tracker: Tracker

    def fit(self) -> Model:
        settings, progress = self.settings, self.progress
        if settings.select and progress.stage != "refit":
            selected = self._select()
            if not settings.refit:
                return selected
            del selected
        return self._fit_stage("refit", progress.selected_epoch or settings.trainer.max_epochs)

    def _select(self) -> Model:
        settings, progress = self.settings, self.progress
        stopping = EarlyStopping(
            f"val/{settings.monitor or f'MRR@{max(settings.ks)}'}",
            settings.patience,
            settings.min_gain,
            restore_weights=not settings.refit,
        )
        model = self._fit_stage("select", settings.trainer.max_epochs, stopping)
        if stopping.best_epoch:
            progress.selected_epoch = stopping.best_epoch
            scores: Mapping[str, Any] = progress.curves[stopping.best_epoch - 1]
        else:  # it has no epochs to choose from
            trainer = make_trainer(settings.trainer, enable_progress_bar=False)
            (scores,) = trainer.validate(model, datamodule=self.data, verbose=False)
        progress.validation = {
            name: round(scores[f"val/{name}"], 4) for name in model.metrics.names
        }
        progress.validation["examples"] = self.data.held_out[1].num_examples
        return model

    def _fit_stage(self, stage: str, epochs: int, *extra: Callback) -> Model:
        settings, progress = self.settings, self.progress
        self.data.validate = stage == "select"
        model = build_model(settings, self.data.catalogue)
        if not isinstance(model, NeuralModel):
            model.prepare(self.data.train_sessions)
            return model
        callbacks = [
            SeedEpochs(settings.seed),
            StepDecay(settings.optimizer.decay, settings.optimizer.decay_every),
            Curves(stage, progress.curves, self.tracker.log),
            *extra,
            *(
                [ProgressBar(stage, progress.curves)]
                if settings.trainer.enable_progress_bar
                else []
            ),
            SaveProgress(self.run, progress, stage),
        ]
        steps = settings.trainer.limit_train_batches
        if isinstance(steps, float):  # Lightning refuses a share that comes to less than a step
            steps = math.ceil(steps * len(self.data.train_dataloader()))
        trainer = make_trainer(
            settings.trainer, callbacks, max_epochs=epochs, limit_train_batches=steps
        )
        last = self.run.last_file.resolve() if progress.stage == stage else None
        trainer.fit(model, datamodule=self.data, ckpt_path=last, weights_only=True)
        return model

    def finish(self, model: Model, tested: Evaluation | None) -> None:
        settings, progress, run = self.settings, self.progress, self.run
        curves = progress.curves
        examples, seconds = (sum(row[name] for row in curves) for name in ("examples", "seconds"))
        results = {
            "model": settings.model["name"],
            "data": settings.data["name"],
            "recipe": settings.recipe,
            "seed": settings.seed,
            "epochs": progress.selected_epoch or len(curves),
            "validation": progress.validation,
            "test": tested and tested.scores,
            "train_examples_per_s": round(examples / seconds, 1) if curves else None,
            "test_examples_per_s": tested and round(tested.examples_per_s, 1),
            "seconds": round(progress.elapsed(), 1),
            "parameters": sum(weights.numel() for weights in model.parameters()),
            "fingerprint": progress.fingerprint,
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
        scores = {
            f"test/{name}": value for name, value in (tested.scores if tested else {}).items()
        }
        self.tracker.summarise({**results, **scores})
