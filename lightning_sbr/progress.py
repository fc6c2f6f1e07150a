"""How far a run has come, and last.ckpt, from which it goes on."""

import time
import uuid
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_sbr.curves import Row
from lightning_sbr.errors import UserError
from lightning_sbr.files import atomic, save_tensors
from lightning_sbr.folder import FORMAT
from lightning_sbr.runs import Run


@dataclass
class Progress:
    fingerprint: str  # of the data
    codes: list[str] = field(default_factory=list)  # each version of a user's model that trained it
    wandb_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    stage: str | None = None  # the one whose weights and optimiser are in last.ckpt
    curves: list[Row] = field(default_factory=list)
    selected_epoch: int | None = None
    validation: dict[str, float] | None = None  # the scores of that epoch
    trees: Tensor | None = None  # a reranker's, once its first stage has been selected
    seconds: float = 0.0

    def __post_init__(self) -> None:
        self._clock = time.perf_counter()

    @classmethod
    def of(cls, run: Run, fingerprint: str, code: str | None) -> Self:
        """The run's saved progress, or a fresh start."""
        if run.last_file.exists():
            progress = cls(**run.load_checkpoint(run.last_file)["progress"])
        else:
            progress = cls(fingerprint)
            save_tensors(progress.state(), run.last_file)
        if progress.fingerprint != fingerprint:
            raise UserError(
                f"The data has changed since {run.folder} was started, so it cannot be resumed. "
                "Point --data to the original data, or start a new run."
            )
        if code and code not in progress.codes:
            progress.codes.append(code)
        return progress

    def elapsed(self) -> float:
        """Seconds spent on the run, those before any interruption included."""
        return self.seconds + time.perf_counter() - self._clock

    def state(self) -> dict[str, Any]:
        return {"format": FORMAT, "progress": asdict(self) | {"seconds": self.elapsed()}}


class SaveProgress(Callback):
    """Write last.ckpt and metrics.csv after each epoch. It must be the last callback."""

    def __init__(self, run: Run, progress: Progress, stage: str) -> None:
        self.run, self.progress, self.stage = run, progress, stage

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.progress.stage = self.stage
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.run.last_file)  # all take part, and the first one writes
            return
        with atomic(self.run.last_file) as scratch:
            trainer.save_checkpoint(scratch)
        self.run.write_curves(self.progress.curves)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.pop("hyper_parameters", None)  # config.yaml has them, as plain values
        checkpoint.update(self.progress.state())
