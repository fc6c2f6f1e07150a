"""The items that a model ranks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from torch import Tensor

from lightning_sbr.data.prefixes import Prefixes
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.errors import UserError

# Ranking holds this many scores at a time. Below 32 MB the allocator reuses its memory; above,
# every batch pays for fresh pages.
SCORES_PER_BATCH = 8_300_000


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """The user's id and the category of each item. Everything inside works on item numbers."""

    ids: Sequence[str]
    categories: Tensor | None = None  # [items] numbered from 0
    category_count: int | None = None  # where clicks have categories that no item has

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Catalogue({len(self)} items)"

    @property
    def num_categories(self) -> int:
        """For the models that need categories: an error if there are none."""
        if self.categories is None:
            raise UserError(
                "This model needs item categories and the data has none. Name their column with "
                "--data.category or their file with --data.categories (beside pickles it is "
                "category.txt), or for srmgnn use --model.categories false."
            )
        return self.category_count or int(self.categories.max()) + 1

    @property
    def ranking_batch(self) -> int:
        """How many prefixes to score at a time. Products are fastest for multiples of 64."""
        return min(max(SCORES_PER_BATCH // len(self) // 64 * 64, 32), 2048)

    def categorise(self, sessions: Sessions) -> Sessions:
        """Give each click its item's category."""
        if self.categories is None:
            return sessions
        return replace(sessions, categories=self.categories[sessions.items])

    def prefixes(self, sessions: Sequence[Sequence[int]]) -> Prefixes:
        """A batch from lists of item numbers."""
        return self.categorise(Sessions.from_lists(sessions)).as_prefixes()

    def state(self) -> dict[str, Any]:
        # One string, because the safe unpickler is slow over millions of small ones.
        return vars(self) | {"ids": json.dumps(list(self.ids))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state | {"ids": json.loads(state["ids"])})
