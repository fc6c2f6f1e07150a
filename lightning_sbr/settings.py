"""Every setting of a run. Options, `--help`, recipes and config.yaml all come from these types."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from lightning_sbr.errors import UserError


def require(condition: bool, name: str, rule: str) -> None:
    if not condition:
        raise UserError(f"--{name} must be {rule}.")


@dataclass
class OptimizerSettings:
    """How the weights are updated.

    Args:
        lr: The first learning rate.
        weight_decay: L2 penalty on every parameter, added to the gradient (not AdamW's).
        decay: The learning rate is multiplied by this ...
        decay_every: ... after every so many epochs.
    """

    lr: float = 1e-3
    weight_decay: float = 1e-5
    decay: float = 0.1
    decay_every: int = 3

    def __post_init__(self) -> None:
        require(0 < self.lr < math.inf, "optimizer.lr", "above 0")
        require(0 <= self.weight_decay < math.inf, "optimizer.weight_decay", "at least 0")
        require(0 < self.decay <= 1, "optimizer.decay", "above 0 and at most 1")
        require(self.decay_every >= 1, "optimizer.decay_every", "at least 1")


@dataclass
class LossSettings:
    """What training minimises.

    Args:
        label_smoothing: The share of each target that is spread over the catalogue.
        precision: Of the catalogue-sized products in training. `auto` is bfloat16 where the
            hardware has it. Weights and ranking are always float32.
    """

    label_smoothing: float = 0.0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    def __post_init__(self) -> None:
        require(0 <= self.label_smoothing < 1, "loss.label_smoothing", "at least 0 and below 1")


@dataclass
class TrainerSettings:
    """Arguments of `lightning.Trainer`.

    Args:
        max_epochs: The most epochs that selection may try; without selection, the number to train.
        accelerator: `auto` is CUDA where there is one, and otherwise the CPU.
        devices: GPUs, or CPU processes, on each node.
        num_nodes: Machines, when started by torchrun or SLURM.
        strategy: `auto` is DDP when there are several devices.
        gradient_clip_val: Clip the norm of the whole gradient to this.
        limit_train_batches: End each epoch after this many steps, or this share of them.
        enable_progress_bar: Show bars, and a line per epoch.
    """

    max_epochs: int = 10
    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto"
    devices: int = 1
    num_nodes: int = 1
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true"] = "auto"
    gradient_clip_val: float | None = None
    limit_train_batches: int | float | None = None
    enable_progress_bar: bool = True

    def __post_init__(self) -> None:
        for name in ("max_epochs", "devices", "num_nodes"):
            require(getattr(self, name) >= 1, f"trainer.{name}", "at least 1")
        clip, limit = self.gradient_clip_val, self.limit_train_batches
        require(clip is None or clip > 0, "trainer.gradient_clip_val", "above 0")
        require(
            limit is None or (limit > 0 and (limit <= 1 or isinstance(limit, int))),
            "trainer.limit_train_batches",
            "a number of steps, or a share above 0 and up to 1",
        )


@dataclass
class WandbSettings:
    """Weights & Biases.

    Args:
        mode: `auto` follows WANDB_MODE, or else is online if you are logged in and W&B answers.
        project: By default WANDB_PROJECT, or else `lightning_sbr`.
        entity: By default your own.
        group: Shows runs together.
    """

    mode: Literal["auto", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    group: str | None = None


@dataclass
class Settings:
    """The run.

    Args:
        model: The model's `name` and arguments.
        data: The data set's `name` and arguments.
        recipe: Where the settings that the user left alone came from.
        seed: Decides the first weights, the order of examples and dropout.
        batch_size: Examples per step, over all devices together.
        select: Choose the number of epochs on the latest training sessions.
        refit: After selecting, train again on all training sessions.
        test: Score the test set at the end. Turn it off while you compare settings.
        ks: The K of P@K and MRR@K.
        monitor: The validation metric that selects the epoch; by default MRR at the largest K.
        patience: Stop selecting after this many epochs without a gain.
        min_gain: A smaller rise of the metric, in percentage points, is no gain.
    """

    model: dict[str, Any]
    data: dict[str, Any]
    recipe: str
    seed: int = 0
    batch_size: int = 100
    select: bool = True
    refit: bool = True
    test: bool = True
    ks: list[int] = field(default_factory=lambda: [10, 20])
    monitor: str | None = None
    patience: int = 3
    min_gain: float = 0.01
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**32, "seed", f"from 0 to {2**32 - 1}")
        require(self.batch_size >= 1, "batch_size", "at least 1")
        require(min(self.ks, default=0) >= 1, "ks", "a list of numbers from 1, such as [10,20]")
        require(self.patience >= 1, "patience", "at least 1")
        require(0 <= self.min_gain < math.inf, "min_gain", "at least 0")
        require(self.select or self.refit, "refit", "true when --select is false")
        metrics = [f"{metric}@{k}" for metric in ("P", "MRR") for k in self.ks]
        require(self.monitor in (None, *metrics), "monitor", f"one of {', '.join(metrics)}")
