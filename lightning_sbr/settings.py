"""Every setting of a run. Options, `--help`, recipes and config.yaml all come from these types."""

import inspect
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from lightning_sbr.errors import UserError


def require(condition: bool, name: str, rule: str) -> None:
    if not condition:
        raise UserError(f"--{name} must be {rule}.")


class Range(NamedTuple):
    """The values that an annotated setting may take: `low <= value < high`."""

    low: float
    high: float
    words: str


Positive = Annotated[int, Range(1, math.inf, "at least 1")]
NonNegative = Annotated[float, Range(0, math.inf, "at least 0")]
Share = Annotated[float, Range(0, 1, "at least 0 and below 1")]


def check_values(kind: type, values: Mapping[str, Any], prefix: str = "") -> None:
    """Hold a class's arguments to what the parser leaves out: ranges, and not being null."""
    for name, parameter in inspect.signature(kind).parameters.items():
        if name in values and values[name] is None:
            optional = parameter.default is None or re.search("None|Optional", str(parameter))
            require(bool(optional), prefix + name, "given a value")
        elif name in values:
            for rule in getattr(parameter.annotation, "__metadata__", ()):
                if isinstance(rule, Range):
                    require(rule.low <= values[name] < rule.high, prefix + name, rule.words)


@dataclass
class OptimizerSettings:
    """How the weights are updated.

    Args:
        name: `momentum` is SGD with a momentum of 0.9.
        lr: The first learning rate.
        weight_decay: L2 penalty on every parameter, added to the gradient (not AdamW's).
        decay: The factor by which the rate falls. A list is used in turn, until it ends.
        decay_every: Epochs between those falls.
    """

    name: Literal["adam", "sgd", "momentum", "rmsprop", "adagrad"] = "adam"
    lr: float = 1e-3
    weight_decay: NonNegative = 1e-5
    decay: float | list[float] = 0.1
    decay_every: Positive = 3

    def __post_init__(self) -> None:
        check_values(type(self), vars(self), "optimizer.")
        require(0 < self.lr < math.inf, "optimizer.lr", "above 0")
        factors = self.decay if isinstance(self.decay, list) else [self.decay]
        require(all(0 < f <= 1 for f in factors), "optimizer.decay", "above 0 and at most 1")


@dataclass
class LossSettings:
    """What training minimises.

    Args:
        name: Cross-entropy is over the whole catalogue. The others sample negatives.
        label_smoothing: For cross-entropy, the share of each target spread over the catalogue.
        precision: Of cross-entropy's catalogue-sized products. `auto` is bfloat16 where the
            hardware has it. Weights and ranking are always float32.
        negatives: Items drawn for each batch, and shared by its examples.
        popularity_power: Negatives are drawn in proportion to their clicks to this power.
        score_penalty: BPR-max's weight on the negatives' squared scores.
    """

    name: Literal["cross_entropy", "top1", "bpr", "bpr_max"] = "cross_entropy"
    label_smoothing: Share = 0.0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    negatives: Positive = 2048
    popularity_power: NonNegative = 0.0
    score_penalty: NonNegative = 1.0

    def __post_init__(self) -> None:
        check_values(type(self), vars(self), "loss.")
        smoothable = self.name == "cross_entropy" or not self.label_smoothing
        require(smoothable, "loss.label_smoothing", f"0 with the {self.name} loss")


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

    max_epochs: Positive = 10
    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto"
    devices: Positive = 1
    num_nodes: Positive = 1
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true"] = "auto"
    gradient_clip_val: float | None = None
    limit_train_batches: int | float | None = None
    enable_progress_bar: bool = True

    def __post_init__(self) -> None:
        check_values(type(self), vars(self), "trainer.")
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

    def __post_init__(self) -> None:
        check_values(type(self), vars(self), "wandb.")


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
    batch_size: Positive = 100
    select: bool = True
    refit: bool = True
    test: bool = True
    ks: list[int] = field(default_factory=lambda: [10, 20])
    monitor: str | None = None
    patience: Positive = 3
    min_gain: NonNegative = 0.01
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)

    def __post_init__(self) -> None:
        check_values(type(self), vars(self))
        require(0 <= self.seed < 2**32, "seed", f"from 0 to {2**32 - 1}")
        require(min(self.ks, default=0) >= 1, "ks", "one or more numbers from 1")
        require(self.select or self.refit, "refit", "true when --select is false")
        metrics = [f"{metric}@{k}" for metric in ("P", "MRR") for k in self.ks]
        require(self.monitor in (None, *metrics), "monitor", f"one of {', '.join(metrics)}")
