"""The LightningDataModule underneath every data set."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

from lightning import LightningDataModule

from lightning_sbr.data.batches import Batches
from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError

# Ranking holds this many scores at a time. Below 32 MB the allocator reuses its memory; above,
# every batch pays for fresh pages.
SCORES_PER_BATCH = 8_000_000
RANKING_BATCH_RANGE = (16, 2048)


class SessionData(LightningDataModule, ABC):
    """A split, served as batches. A data set only has to `load` it.

    Args:
        batch_size: Training examples per step, over all processes together.
        seed: Decides the order of the training examples.
        validate: Keep the latest training sessions out of training, for validation.
    """

    published_counts: ClassVar[dict[str, int]] = {}  # by the keys of `Split.summary`

    def __init__(self, *, batch_size: int = 100, seed: int = 0, validate: bool = True) -> None:
        super().__init__()
        self.batch_size, self.seed, self.validate = batch_size, seed, validate

    @abstractmethod
    def load(self) -> Split:
        """Fetch and read the data. Several processes may do so at once."""

    @cached_property
    def split(self) -> Split:
        return self.load()

    @property
    def catalogue(self) -> Catalogue:
        return self.split.catalogue

    @cached_property
    def held_out(self) -> tuple[Sessions, Sessions]:
        return self.split.hold_out()

    @property
    def train_sessions(self) -> Sessions:
        """All that a model may learn from."""
        return self.held_out[0] if self.validate else self.split.train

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
        return self._ranking_batches(self.held_out[1]) if self.validate else []

    def test_dataloader(self) -> Batches:
        return self._ranking_batches(self.split.test)

    def _ranking_batches(self, sessions: Sessions) -> Batches:
        smallest, largest = RANKING_BATCH_RANGE
        size = min(max(SCORES_PER_BATCH // len(self.catalogue), smallest), largest)
        return self._batches(sessions, size * (self.trainer.world_size if self.trainer else 1))

    def _batches(self, sessions: Sessions, size: int, seed: int | None = None) -> Batches:
        if self.trainer is None:
            return Batches(sessions, size, seed=seed)
        rank, processes = self.trainer.global_rank, self.trainer.world_size
        return Batches(sessions, size, seed=seed, rank=rank, processes=processes)
