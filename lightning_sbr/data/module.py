"""The LightningDataModule underneath every data set."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from lightning import LightningDataModule

from lightning_sbr.data.batches import Batches
from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError
from lightning_sbr.settings import Shuffle

CHECKED_SHARE = 0.25


class SessionData(LightningDataModule, ABC):
    """A split, served as batches. A data set only has to `load` it.

    Args:
        batch_size: Training examples per step, over all processes together.
        seed: Decides the order of the training examples.
        shuffle: Whether single examples are shuffled, or whole sessions.
        validate: Keep the latest training sessions out of training, for validation.
    """

    published_counts: ClassVar[dict[str, int]] = {}  # by the keys of `Split.summary`
    option_groups: ClassVar[tuple[type, ...]] = ()  # dataclasses whose fields it takes too
    for_reranker = False

    def __init__(
        self,
        *,
        batch_size: int = 100,
        seed: int = 0,
        shuffle: Shuffle = "examples",
        validate: bool = True,
    ) -> None:
        super().__init__()
        self.batch_size, self.seed, self.validate = batch_size, seed, validate
        self.shuffle: Shuffle = shuffle
        self.validation: Sessions | None = None  # a part of the held-out sessions, in their place

    @abstractmethod
    def load(self) -> Split:
        """Fetch and read the data. Several processes may do so at once."""

    @cached_property
    def split(self) -> Split:
        return self.load()

    @property
    def at_hand(self) -> bool:
        """False for files that users have to fetch, or that are large, until they are here."""
        return True

    def to_score(self, catalogue: Catalogue) -> Split:
        """A split whose test set a model of other training data can be scored on."""
        if list(self.catalogue.ids) != list(catalogue.ids):
            raise UserError(
                "This data does not have the items that the run was trained on. Point --data to "
                "a split with the same catalogue, or to a log in the run's item ids."
            )
        # Category numbers mean what they meant in training, whatever this data calls them.
        return replace(self.split, test=catalogue.categorise(self.split.test))

    @property
    def catalogue(self) -> Catalogue:
        return self.split.catalogue

    @cached_property
    def held_out(self) -> tuple[Sessions, Sessions]:
        if not self.for_reranker:
            return self.split.hold_out()
        # Trees are fitted on these, so not even the size of the test set at hand may decide them.
        published = self.published_counts.get("test_examples")
        return self.split.hold_out(self.split.reranking_size(published))

    @property
    def counts_differ(self) -> bool:
        """Whether this is a benchmark whose split is not the papers'."""
        published = self.published_counts.items()
        return bool(published) and not published <= self.split.summary().items()

    @cached_property
    def reranking_slices(self) -> tuple[Sessions, Sessions]:
        """The held-out sessions in two: the earlier for a second stage, the rest to validate it."""
        held = self.held_out[1]
        later, check = held.latest(int(held.num_examples * CHECKED_SHARE))
        if not later.num_examples:
            raise UserError("There are too few sessions to fit a reranker. Use another model.")
        return later, check

    @property
    def train_sessions(self) -> Sessions:
        """All that a model may learn from."""
        return self.held_out[0] if self.validate else self.split.train

    @property
    def validation_sessions(self) -> Sessions:
        return self.held_out[1] if self.validation is None else self.validation

    def check(self, processes: int) -> None:
        """Read the data, and refuse it now if it cannot be trained on."""
        if min(self.batch_size, self.train_sessions.num_examples) < processes:
            raise UserError(
                f"A batch must have an example for each of the {processes} processes. "
                "Raise --batch_size or use fewer devices."
            )

    def train_dataloader(self) -> Batches:
        self.check(self.trainer.world_size if self.trainer else 1)
        return self._batches(self.train_sessions, self.batch_size, self.seed)

    def val_dataloader(self) -> Batches | list[Batches]:
        return self._ranking_batches(self.validation_sessions) if self.validate else []

    def test_dataloader(self) -> Batches:
        return self._ranking_batches(self.split.test)

    def _ranking_batches(self, sessions: Sessions) -> Batches:
        size = self.catalogue.ranking_batch
        return self._batches(sessions, size * (self.trainer.world_size if self.trainer else 1))

    def _batches(self, sessions: Sessions, size: int, seed: int | None = None) -> Batches:
        trainer = self.trainer
        rank, processes = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        return Batches(
            sessions, size, seed=seed, shuffle=self.shuffle, rank=rank, processes=processes
        )
