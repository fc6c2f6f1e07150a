"""Sessions as one flat array, and the next-click examples that they contain."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self, TypeVar

import torch
from torch import Tensor

from lightning_sbr.data.graph import LABEL_BITS
from lightning_sbr.data.prefixes import MAX_CLICKS, Prefixes
from lightning_sbr.data.ragged import offsets_of, ranges, sum_by

T = TypeVar("T")


@dataclass(frozen=True)
class Sessions:
    """Sessions end to end, oldest first. Each click after a session's context is one example.

    >>> sessions = Sessions.from_lists([[4, 2, 7], [1, 3]])
    >>> starts, stops = sessions.examples()
    >>> sessions.prefixes(starts, stops).items.tolist(), sessions.items[stops].tolist()
    ([4, 4, 2, 1], [2, 7, 3])
    """

    items: Tensor  # [clicks] numbered from 0
    offsets: Tensor  # [sessions + 1]
    context: Tensor  # [sessions] leading clicks that are never a target: 1, unless a file says more
    categories: Tensor | None = None  # [clicks]

    @classmethod
    def from_lengths(cls, items: Tensor, lengths: Tensor, categories: Tensor | None = None) -> Self:
        return cls(items, offsets_of(lengths), torch.ones_like(lengths), categories)

    @classmethod
    def from_lists(cls, sessions: Sequence[Sequence[int]]) -> Self:
        items = torch.tensor(list(chain.from_iterable(sessions)), dtype=torch.int64)
        return cls.from_lengths(items, torch.tensor(list(map(len, sessions)), dtype=torch.int64))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        items, lengths, context = (
            torch.cat([getattr(part, name) for part in parts])
            for name in ("items", "lengths", "context")
        )
        categories = [part.categories for part in parts if part.categories is not None]
        return cls(
            items, offsets_of(lengths), context, torch.cat(categories) if categories else None
        )

    def __len__(self) -> int:
        return len(self.context)

    def __getitem__(self, span: slice) -> Self:
        """A run of sessions that shares this one's memory."""
        first, stop, _ = span.indices(len(self))
        offsets = self.offsets[first : stop + 1]
        clicks = slice(int(offsets[0]), int(offsets[-1]))
        categories = None if self.categories is None else self.categories[clicks]
        return type(self)(self.items[clicks], offsets - offsets[0], self.context[span], categories)

    @property
    def lengths(self) -> Tensor:
        return self.offsets.diff()

    @property
    def rows(self) -> Tensor:
        """[clicks] The session that each click belongs to."""
        return torch.repeat_interleave(self.lengths)

    @property
    def example_counts(self) -> Tensor:
        return (self.lengths - self.context).clamp(min=0)

    @property
    def num_examples(self) -> int:
        return int(self.example_counts.sum())

    def examples(self) -> tuple[Tensor, Tensor]:
        """Every example as two numbers: `items[start:stop]` is followed by `items[stop]`."""
        stops, rows = ranges(self.offsets[:-1] + self.context, self.example_counts)
        return self.offsets[rows], stops

    def prefixes(self, starts: Tensor, stops: Tensor) -> Prefixes:
        """Gather `items[start:stop]` for each pair into a batch."""
        lengths = (stops - starts).clamp(max=MAX_CLICKS)
        clicks, rows = ranges(stops - lengths, lengths)
        categories = None if self.categories is None else self.categories[clicks]
        return Prefixes(self.items[clicks], rows, lengths, categories)

    def as_prefixes(self) -> Prefixes:
        """Each whole session as a prefix, to ask what comes after it."""
        return self.prefixes(self.offsets[:-1], self.offsets[1:])

    def latest(self, examples: int) -> tuple[Self, Self]:
        """Cut off the latest sessions that have at most this many examples, but at least one."""
        in_latest = self.example_counts.flip(0).cumsum(0)  # examples in the last n sessions
        held = max(int((in_latest <= examples).sum()), int((in_latest == 0).sum()) + 1)
        return self[:-held], self[-held:]

    def pairs(self, window: int) -> tuple[Tensor, Tensor]:
        """Every two clicks of a session up to `window` apart: the earlier one, and the distance.

        >>> [part.tolist() for part in Sessions.from_lists([[4, 2, 7], [1, 3]]).pairs(2)]
        [[0, 0, 1, 3], [1, 2, 1, 1]]
        """
        ahead = self.offsets[1:][self.rows] - 1 - torch.arange(len(self.items))
        distances, earlier = ranges(torch.ones_like(ahead), ahead.clamp(max=window))
        return earlier, distances

    def repeats(self) -> Tensor:
        """[clicks] Whether the session has clicked the item before.

        >>> Sessions.from_lists([[4, 2, 4], [2, 2]]).repeats().tolist()
        [False, False, True, False, True]
        """
        keys, order = ((self.rows << LABEL_BITS) + self.items).sort(stable=True)
        repeats = torch.zeros_like(keys, dtype=torch.bool)
        repeats[order[1:]] = keys[1:] == keys[:-1]
        return repeats

    def keep(self, clicks: Tensor) -> Self:
        """Keep the clicks of a boolean mask, closing the gaps, and the sessions left with two."""
        rows = self.rows
        lengths = sum_by(clicks.long(), rows, len(self))
        kept_before = offsets_of(clicks.long())
        starts = self.offsets[:-1]
        context = (
            kept_before[(starts + self.context).minimum(self.offsets[1:])] - kept_before[starts]
        )
        alive = lengths > 1
        clicks = clicks & alive[rows]
        categories = None if self.categories is None else self.categories[clicks]
        offsets = offsets_of(lengths[alive])
        return type(self)(self.items[clicks], offsets, context[alive].clamp(min=1), categories)


def fold_examples(
    prefixes: Sequence[Sequence[T]], targets: Sequence[T]
) -> tuple[list[list[T]], list[int]]:
    """Fold expanded examples into sessions and their contexts, which yield those examples again.

    >>> fold_examples(["ab", "a", "xy"], "cbz")
    ([['a', 'b', 'c'], ['x', 'y', 'z']], [1, 2])
    """
    sessions: list[list[T]] = []
    context: list[int] = []
    for prefix, target in zip(prefixes, targets, strict=True):
        clicks = [*prefix, target]
        if sessions and context[-1] == len(clicks) and clicks == sessions[-1][: len(clicks)]:
            context[-1] -= 1  # the same session again, one click shorter
        elif sessions and clicks[:-1] == sessions[-1]:
            sessions[-1] = clicks  # ... or one click longer
        else:
            sessions.append(clicks)
            context.append(len(prefix))
    return sessions, context
