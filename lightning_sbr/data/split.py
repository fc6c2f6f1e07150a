"""A data set, ready to use: its catalogue, training sessions and test sessions."""

import hashlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch

from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.errors import UserError

MAX_VALIDATION_SHARE = 0.1
UNTESTED_VALIDATION = 100_000  # examples, where there is no test set to match
RERANKER_NEEDS, MAX_RERANKER_SHARE = 20_000, 0.3


class Step(NamedTuple):
    """What one step of preprocessing took out."""

    dropped: str
    clicks: int
    sessions: int


@dataclass(frozen=True)
class Split:
    catalogue: Catalogue
    train: Sessions
    test: Sessions
    steps: list[Step] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # about a user's log, such as its columns
    unscored_targets: int = 0  # test targets outside the catalogue, which no model can rank
    tested: bool = True  # a final fit has no test sessions

    def __post_init__(self) -> None:
        for name, sessions in [("training", self.train), ("test", self.test)][: 1 + self.tested]:
            if not sessions.num_examples:
                raise UserError(
                    f"The {name} data has no examples: it needs a session of two clicks."
                )

    def validation_size(self, like: int | None) -> int:
        """As many examples as `like`, if that is within a tenth of the training examples."""
        return min(like or UNTESTED_VALIDATION, int(self.train.num_examples * MAX_VALIDATION_SHARE))

    def reranking_size(self, like: int | None) -> int:
        """A reranker also learns from its held-out examples, so a small log gives it more."""
        needed = min(RERANKER_NEEDS, int(self.train.num_examples * MAX_RERANKER_SHARE))
        return max(self.validation_size(like), needed)

    def hold_out(self, examples: int | None = None) -> tuple[Sessions, Sessions]:
        """Cut the training sessions into the earlier ones and the latest, for validation.

        Validation gets as many whole sessions as fit in `examples`, by default the test set's
        size, and at least one. If the test set has only items that training has, as many benchmarks
        see to, validation is cleared of new items too.
        """
        wanted = examples or self.validation_size(self.test.num_examples)
        earlier, latest = self.train.latest(wanted)
        if torch.isin(self.test.items, self.train.items).all():
            latest = latest.keep(torch.isin(latest.items, earlier.items))
        if not (earlier.num_examples and latest.num_examples):
            raise UserError(
                "There are too few training sessions to hold some out for validation. Bring more, "
                "or fix the number of epochs with --select false --trainer.max_epochs N."
            )
        return earlier, latest

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal data, whichever files it came from."""
        digest = hashlib.sha256()
        catalogue = {"ids": self.catalogue.state()["ids"], "categories": self.catalogue.categories}
        for part in (catalogue, vars(self.train), vars(self.test)):
            for name, value in part.items():
                content = value.numpy().data if torch.is_tensor(value) else str(value).encode()
                digest.update(f"{name}:{len(content)}:".encode())
                digest.update(content)
        return digest.hexdigest()[:16]

    def summary(self) -> dict[str, Any]:
        categories = self.catalogue.categories
        repeats = self.train.repeats()[self.train.examples()[1]]
        return {
            "train_sessions": len(self.train),
            "test_sessions": len(self.test),
            "train_examples": self.train.num_examples,
            "test_examples": self.test.num_examples,
            "items": len(self.catalogue),
            "categories": 0 if categories is None else self.catalogue.num_categories,
            "test_targets_unseen_in_training": self.unscored_targets
            + int((~torch.isin(self.test.items[self.test.examples()[1]], self.train.items)).sum()),
            "repeats_percent": round(100 * float(repeats.float().mean()), 2),
            **self.facts,
            "fingerprint": self.fingerprint,
        }

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "catalogue": self.catalogue.state(),
            "train": vars(self.train),
            "test": vars(self.test),
            "steps": [list(step) for step in self.steps],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "catalogue": Catalogue.from_state(state["catalogue"]),
            "train": Sessions(**state["train"]),
            "test": Sessions(**state["test"]),
            "steps": [Step(*step) for step in state["steps"]],
        }
        return cls(**state | parts)
