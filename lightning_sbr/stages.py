"""The stages of a run: select the epoch on validation, then refit on all training sessions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback, seed_everything

from lightning_sbr.bars import ProgressBar
from lightning_sbr.callbacks import AverageWeights, EarlyStopping, OneCycle, SeedEpochs, StepDecay
from lightning_sbr.config import make_model
from lightning_sbr.curves import Curves
from lightning_sbr.data import Catalogue, SessionData
from lightning_sbr.devices import make_trainer
from lightning_sbr.metrics import RankingMetrics
from lightning_sbr.models import Model, NeuralModel, Rerank
from lightning_sbr.progress import Progress, SaveProgress
from lightning_sbr.runs import Run
from lightning_sbr.settings import Settings
from lightning_sbr.tracking import Tracker


def build_model(settings: Settings, catalogue: Catalogue) -> Model:
    """An untrained model, the same for the same seed."""
    seed_everything(settings.seed, verbose=False)
    model = make_model(settings.model, catalogue, settings.first)
    first = model.first_stage
    model.metrics, first.metrics = RankingMetrics(settings.ks), RankingMetrics(settings.ks)
    if isinstance(first, NeuralModel):
        first.score_with(settings.scoring)
        first.learn_with(settings.optimizer, settings.loss)
    return model


@dataclass
class Stages:
    settings: Settings
    data: SessionData
    run: Run
    progress: Progress
    tracker: Tracker

    def fit(self) -> Model:
        settings, progress = self.settings, self.progress
        if settings.holds_out and progress.stage != "refit":
            selected = self._select()
            if not settings.refit:
                return selected
            del selected
        model = self._fit_stage("refit", progress.selected_epoch or settings.trainer.max_epochs)
        if isinstance(model, Rerank):
            assert progress.trees is not None
            model.trees.text = progress.trees
        return model

    def _select(self) -> Model:
        settings, progress, data = self.settings, self.progress, self.data
        stopping = EarlyStopping(
            [f"val/{name}" for name in settings.monitored],
            settings.patience,
            settings.min_gain,
            restore_weights=not settings.refit or bool(settings.first),
        )
        if settings.first:
            data.validation = data.reranking_slices[0]
        epochs = settings.trainer.max_epochs
        model = self._fit_stage("select", epochs, *([stopping] if settings.select else []))
        progress.selected_epoch = stopping.best_epoch or len(progress.curves) or None

        if isinstance(model, Rerank):
            self._fit_trees(model)
        elif progress.selected_epoch:
            self._record_validation(model, progress.curves[progress.selected_epoch - 1])
        else:  # it has no epochs to choose from
            self._validate(model)
        return model

    def _fit_trees(self, model: Rerank) -> None:
        """The first stage, the trees and their validation each have a slice, in time order."""
        later, self.data.validation = self.data.reranking_slices
        device = make_trainer(self.settings.trainer).strategy.root_device
        lists, checked = map(model.to(device).lists, (later, self.data.validation))
        trees = model.trees.fit(lists, model.max_trees, checked)
        self._validate(model)
        if self.settings.refit:
            model.trees.fit(lists.plus(checked), trees)
        texts = [model.trees.text.cpu()]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.broadcast_object_list(texts)  # on GPUs their sums may differ a little
        self.progress.trees = model.trees.text = texts[0]

    def _validate(self, model: Model) -> None:
        trainer = make_trainer(self.settings.trainer, enable_progress_bar=False)
        (scores,) = trainer.validate(model, datamodule=self.data, verbose=False)
        self._record_validation(model, scores)

    def _record_validation(self, model: Model, scores: Mapping[str, Any]) -> None:
        kept = {name: round(scores[f"val/{name}"], 4) for name in model.metrics.names}
        self.progress.validation = kept | {"examples": self.data.validation_sessions.num_examples}

    def _fit_stage(self, stage: str, epochs: int, *extra: Callback) -> Model:
        self.data.validate = stage == "select"
        model = build_model(self.settings, self.data.catalogue)
        if isinstance(model.first_stage, NeuralModel):
            self._train(model.first_stage, stage, epochs, *extra)
        else:
            model.first_stage.prepare(self.data.train_sessions)
        if isinstance(model, Rerank):
            model.count(self.data.train_sessions)
        return model

    def _train(self, network: NeuralModel, stage: str, epochs: int, *extra: Callback) -> None:
        settings, progress, optimizer = self.settings, self.progress, self.settings.optimizer
        bar = settings.trainer.enable_progress_bar
        callbacks = [
            SeedEpochs(settings.seed),
            OneCycle(settings.trainer.max_epochs)
            if optimizer.schedule == "one_cycle"
            else StepDecay(optimizer.decay, optimizer.decay_every),
            *([AverageWeights(optimizer.average)] if optimizer.average else []),
            Curves(stage, progress.curves, self.tracker.log),
            *extra,
            *([ProgressBar(stage, progress.curves)] if bar else []),
            SaveProgress(self.run, progress, stage),
        ]
        steps = settings.trainer.limit_train_batches
        if isinstance(steps, float):  # Lightning refuses a share that comes to less than a step
            steps = math.ceil(steps * len(self.data.train_dataloader()))
        trainer = make_trainer(
            settings.trainer, callbacks, max_epochs=epochs, limit_train_batches=steps
        )
        last = self.run.last_file.resolve() if progress.stage == stage else None
        trainer.fit(network, datamodule=self.data, ckpt_path=last, weights_only=True)
