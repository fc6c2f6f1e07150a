"""Every setting of a run. Options, `--help`, recipes and config.yaml all come from these types."""

import inspect
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from lightning_sbr.errors import UserError

NAMED = ("model", "data", "first")  # the groups whose `name` decides what else they hold

# The settings that say where a run happens rather than what it is.
PLACEMENT = (
    "data.name",
    "data.folder",
    "data.categories",
    "wandb.",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.strategy",
    "trainer.enable_progress_bar",
)


def name_with(name: str, settings: Mapping[str, Any]) -> str:
    """A row's name.

    >>> name_with("srgnn", {"model.dim": 64, "loss.name": "bpr"})
    'srgnn dim=64 loss.name=bpr'
    """
    return " ".join([name, *(f"{k.removeprefix('model.')}={v}" for k, v in settings.items())])


def flatten(options: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys throughout; a bare model or data set is its `name`.

    >>> flatten({"model": "srgnn", "model.dim": 8, "trainer": {"devices": 2}})
    {'model.name': 'srgnn', 'model.dim': 8, 'trainer.devices': 2}
    """
    flat: dict[str, Any] = {}
    for key, value in options.items():
        if isinstance(value, Mapping) and "." not in str(key):
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[f"{key}.name" if key in NAMED else str(key)] = value
    return flat


def require(condition: bool, name: str, rule: str) -> None:
    if not condition:
        raise UserError(f"--{name} must be {rule}.")


class Range(NamedTuple):
    """The values that an annotated setting may take: `low <= value < high`."""

    low: float
    high: float
    words: str


class Between(NamedTuple):
    """In a search space: any number in the range, evenly in its logarithm if `low` is above 0."""

    low: float
    high: float


Positive = Annotated[int, Range(1, math.inf, "at least 1")]
NonNegative = Annotated[float, Range(0, math.inf, "at least 0")]
Share = Annotated[float, Range(0, 1, "at least 0 and below 1")]
Shuffle = Literal["examples", "sessions"]

SAMPLE_ABOVE = 20_000  # items; from here on a sample of the catalogue saves most of a step


def check_values(kind: type, values: Mapping[str, Any], prefix: str = "") -> None:
    """Hold a class's arguments to what the parser leaves out: ranges, and not being null."""
    for name, parameter in inspect.signature(kind).parameters.items():
        if name in values and values[name] is None:
            optional = parameter.default is None or re.search("None|Optional", str(parameter))
            require(bool(optional), prefix + name, "given a value")
        elif name in values:
            kinds = (parameter.annotation, *get_args(parameter.annotation))  # as in `Share | None`
            for rule in (rule for kind in kinds for rule in getattr(kind, "__metadata__", ())):
                if isinstance(rule, Range):
                    require(rule.low <= values[name] < rule.high, prefix + name, rule.words)


@dataclass
class OptimizerSettings:
    """How the weights are updated.

    Args:
        name: `momentum` is SGD with a momentum of 0.9.
        lr: The first learning rate.
        weight_decay: L2 penalty on every parameter, added to the gradient (not AdamW's).
        epsilon: What Adam adds to a gradient's size before it divides by that.
        schedule: `steps` lowers the rate by `decay`. `one_cycle` raises it to `lr` and lowers it
            to 0, over --trainer.max_epochs.
        decay: The factor by which the rate falls. A list is used in turn, until it ends.
        decay_every: Epochs between those falls.
        average: End each epoch on the mean of the weights over this last share of its steps.
        table_rate: The item table learns this many times as fast as the rest. A sampled loss
            visits each row seldom, and without `scoring.cosine` may need 5 to 10.
    """

    name: Literal["adam", "sgd", "momentum", "rmsprop", "adagrad"] = "adam"
    lr: float = 1e-3
    weight_decay: NonNegative = 1e-5
    epsilon: float = 1e-8
    schedule: Literal["steps", "one_cycle"] = "steps"
    decay: float | list[float] = 0.1
    decay_every: Positive = 3
    average: Share = 0.0
    table_rate: float = 1.0

    def __post_init__(self) -> None:
        check_values(type(self), vars(self), "optimizer.")
        for name in ("lr", "epsilon", "table_rate"):
            require(0 < getattr(self, name) < math.inf, f"optimizer.{name}", "above 0")
        factors = self.decay if isinstance(self.decay, list) else [self.decay]
        require(all(0 < f <= 1 for f in factors), "optimizer.decay", "above 0 and at most 1")


@dataclass
class LossSettings:
    """What training minimises.

    Args:
        name: `cross_entropy` is over the whole catalogue. The others sample negatives, and update
            only the items that they read. `auto` is `sampled_softmax` above 20,000 items, and
            `cross_entropy` up to there.
        label_smoothing: For either softmax, the share of each target spread over the catalogue.
        precision: Of cross-entropy's catalogue-sized products. `auto` is bfloat16 where the
            hardware has it. Weights and ranking are always float32.
        negatives: Items drawn for each batch, and shared by its examples.
        popularity_power: Negatives are drawn in proportion to their clicks to this power.
        score_penalty: BPR-max's weight on the negatives' squared scores.
    """

    name: Literal["cross_entropy", "sampled_softmax", "auto", "top1", "bpr", "bpr_max"] = (
        "cross_entropy"
    )
    label_smoothing: Share = 0.0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    negatives: Positive = 2048
    popularity_power: NonNegative = 0.0
    score_penalty: NonNegative = 1.0

    def __post_init__(self) -> None:
        check_values(type(self), vars(self), "loss.")
        pairwise = self.name in ("top1", "bpr", "bpr_max")
        require(
            not (pairwise and self.label_smoothing),
            "loss.label_smoothing",
            f"0 with the {self.name} loss (the recipe tuned sets it)",
        )

    def for_catalogue(self, items: int) -> Self:
        """With `auto` settled."""
        if self.name != "auto":
            return self
        return replace(self, name="sampled_softmax" if items > SAMPLE_ABOVE else "cross_entropy")


@dataclass
class ScoringSettings:
    """What any network may have around its encoder.

    Args:
        cosine: Give all vectors length 1 and multiply their products by this; 0 leaves them be.
        dropout: On the vectors of the clicked items.
        repeat_bonus: Learn an addition to the score of each item that the prefix has clicked.
        categories: Add its category's vector to each item's, if the data has categories.
        trend: When ranking, favour items that were clicked more lately than before. 1 is the
            whole correction.
    """

    cosine: NonNegative = 0.0
    dropout: Share = 0.0
    repeat_bonus: bool = False
    categories: bool = False
    trend: NonNegative = 0.0

    def __post_init__(self) -> None:
        check_values(type(self), vars(self), "scoring.")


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
        first: For `rerank`, the first stage's `name` and arguments.
        seed: Decides the first weights, the order of examples and dropout.
        batch_size: Examples per step, over all devices together.
        shuffle: `sessions` keeps a session's examples in one batch, where GRU4Rec and NARM read
            them in one pass.
        select: Choose the number of epochs on the latest training sessions.
        refit: After selecting, train again on all training sessions.
        test: Score the test set at the end. Turn it off while you compare settings.
        ks: The K of P@K and MRR@K.
        monitor: The validation metric that selects the epoch; by default MRR at the largest K.
            `both` is the geometric mean of P and MRR there.
        patience: Stop selecting after this many epochs without a gain.
        min_gain: A smaller rise of the metric, in percentage points, is no gain.
    """

    model: dict[str, Any]
    data: dict[str, Any]
    recipe: str
    first: dict[str, Any] | None = None
    seed: int = 0
    batch_size: Positive = 100
    shuffle: Shuffle = "examples"
    select: bool = True
    refit: bool = True
    test: bool = True
    ks: list[int] = field(default_factory=lambda: [10, 20])
    monitor: str | None = None
    patience: Positive = 3
    min_gain: NonNegative = 0.01
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    scoring: ScoringSettings = field(default_factory=ScoringSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)

    def __post_init__(self) -> None:
        check_values(type(self), vars(self))
        require(0 <= self.seed < 2**32, "seed", f"from 0 to {2**32 - 1}")
        require(min(self.ks, default=0) >= 1, "ks", "one or more numbers from 1")
        require(self.select or self.refit, "refit", "true when --select is false")
        metrics = [f"{metric}@{k}" for metric in ("P", "MRR") for k in self.ks] + ["both"]
        require(self.monitor in (None, *metrics), "monitor", f"one of {', '.join(metrics)}")

    @property
    def monitored(self) -> list[str]:
        both = [f"P@{max(self.ks)}", f"MRR@{max(self.ks)}"]
        return both if self.monitor == "both" else [self.monitor or both[1]]

    @property
    def holds_out(self) -> bool:
        """A reranker learns from held-out sessions, even where no epoch is to be selected."""
        return self.select or bool(self.first)
