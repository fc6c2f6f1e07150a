"""Cutting examples into batches, and batches into a share for each process."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lightning_sbr.data.prefixes import Prefixes
from lightning_sbr.data.ragged import offsets_of, ranges
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.settings import Shuffle


class Batch(NamedTuple):
    prefixes: Prefixes
    targets: Tensor  # [batch] the click that followed each prefix
    examples: Tensor  # [batch] each one's place in `Sessions.examples()`
    global_size: int  # the examples of this step in all processes together


class Batches:
    """This process's share of every global batch; shuffled anew each epoch if given a seed.

    All processes take the same number of steps, and together they see each example once. This is
    no `DataLoader` on purpose: Lightning would give that a sampler which repeats examples.
    Shuffling by `sessions` keeps each session's examples together and in order.
    """

    def __init__(
        self,
        sessions: Sessions,
        size: int,
        *,
        seed: int | None = None,
        shuffle: Shuffle = "examples",
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.sessions, self.seed, self.rank, self.processes = sessions, seed, rank, processes
        self.starts, self.stops = sessions.examples()
        self.shuffle, self.epoch = shuffle, 0
        # A remainder too small to give every process an example joins the batch before it.
        self.cuts = range(size, len(self.stops) - processes + 1, size)

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def __iter__(self) -> Iterator[Batch]:
        order = self._order()
        for first, stop in zip([0, *self.cuts], [*self.cuts, len(order)], strict=True):
            examples = order[first:stop].tensor_split(self.processes)[self.rank]
            stops = self.stops[examples]
            prefixes = self.sessions.prefixes(self.starts[examples], stops)
            yield Batch(prefixes, self.sessions.items[stops], examples, stop - first)

    def _order(self) -> Tensor:
        if self.seed is None:
            return torch.arange(len(self.stops))
        random = np.random.default_rng([self.seed, self.epoch])
        if self.shuffle == "examples":
            return torch.from_numpy(random.permutation(len(self.stops)))
        counts = self.sessions.example_counts
        sessions = torch.from_numpy(random.permutation(len(counts)))
        return ranges(offsets_of(counts)[sessions], counts[sessions])[0]

    @property
    def sampler(self) -> Self:
        """Lightning announces each epoch through `sampler.set_epoch`."""
        return self

    batch_sampler = None  # which it expects of whatever has a `sampler`

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
