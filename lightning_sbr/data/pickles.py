"""Reading a split in the layout that SR-GNN's authors introduced: pickles named `.txt`."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor

from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.sessions import Sessions, fold_examples
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError

TRAIN, TEST, CATEGORIES = "all_train_seq.txt", "test.txt", "category.txt"
EXPANDED_TRAIN = "train.txt"  # read if there is no TRAIN
MAX_CLICKS_PER_FILE = 200_000_000  # a small pickle can refer to one list without end

T = TypeVar("T")


def holds_pickles(folder: Path) -> bool:
    """Whether it has this layout's own file, or one that starts as a pickled pair does."""
    for name in (TEST, EXPANDED_TRAIN):
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                if file.read(2).startswith((b"\x80", b"((", b"(]", b"(l")):
                    return True
    return (folder / TRAIN).exists()


def read_split(files: Mapping[str, Path]) -> Split:
    """Read the files named `TRAIN`, `TEST` and, if present, `CATEGORIES`.

    The catalogue is every item that any of them names, in rising order.
    """
    pair = "a pair (prefixes, targets) of item numbers"
    if TRAIN in files:
        train = _read(files[TRAIN], _sessions, "a list of sessions, each a list of item numbers")
    else:
        train = _read(files[EXPANDED_TRAIN], _examples, pair)
    test = _read(files[TEST], _examples, pair)
    ids, categories = torch.cat([train.items, test.items]).unique(), None
    if CATEGORIES in files:
        items, labels = _read(files[CATEGORIES], _categories, "a dict of item number: category")
        if not torch.isin(items, ids).any():
            raise UserError(
                f"{files[CATEGORIES]} names none of the items in the sessions beside it."
            )
        ids = torch.cat([ids, items]).unique()
        categories = torch.full_like(ids, int(labels.max()) + 1)  # unlisted items share one more
        categories[torch.searchsorted(ids, items)] = labels
    catalogue = Catalogue(list(map(str, ids.tolist())), categories)
    train, test = (
        catalogue.categorise(replace(part, items=torch.searchsorted(ids, part.items)))
        for part in (train, test)
    )
    return Split(catalogue, train, test)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise ValueError(f"it asks to run code, {module + '.' + name!r}, which was refused")


def _read(path: Path, convert: Callable[[Any], T], expected: str) -> T:
    with path.open("rb") as file:
        try:
            return convert(_PlainUnpickler(file).load())
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise UserError(
                f"Cannot read {path}: {str(error)[:200]}. It must be a Python pickle of "
                f"{expected}, made of built-in types only (`.tolist()` converts arrays)."
            ) from error


def _check_lists(lists: Any) -> None:
    if not isinstance(lists, list | tuple):
        raise TypeError(f"found {type(lists).__name__} where a list belongs")
    if not set(map(type, lists)) <= {list, tuple}:
        raise TypeError("not every session is a list")
    if sum(map(len, lists)) > MAX_CLICKS_PER_FILE:
        raise ValueError(f"it has more than the limit of {MAX_CLICKS_PER_FILE:,} clicks")


def _check_numbers(items: Any) -> None:
    for item in items:
        if type(item) is not int:
            found = repr(item)[:40] if isinstance(item, str | float) else type(item).__name__
            raise TypeError(f"found {found} where an item number belongs")


def _sessions(sessions: Any) -> Sessions:
    _check_lists(sessions)
    _check_numbers(item for session in sessions for item in session)
    return Sessions.from_lists(sessions)


def _examples(pair: Any) -> Sessions:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise TypeError("it is not a pair")
    prefixes, targets = pair
    _check_lists(prefixes)
    _check_numbers(targets)
    if len(prefixes) != len(targets):
        raise ValueError(f"it has {len(prefixes):,} prefixes and {len(targets):,} targets")
    if not all(prefixes):
        raise ValueError("one of its prefixes is empty")
    sessions, context = fold_examples(prefixes, targets)
    return replace(_sessions(sessions), context=torch.tensor(context, dtype=torch.int64))


def _categories(categories: Any) -> tuple[Tensor, Tensor]:
    """The listed items, and their categories numbered from 0 in order of first appearance."""
    if not isinstance(categories, dict):
        raise TypeError(f"found {type(categories).__name__} where a dict belongs")
    _check_numbers(categories)
    if not set(map(type, categories.values())) <= {int, str}:
        raise TypeError("a category is neither a whole number nor text")
    items = sorted(categories)
    numbers: dict[int | str, int] = {}
    labels = [numbers.setdefault(categories[item], len(numbers)) for item in items]
    return torch.tensor(items, dtype=torch.int64), torch.tensor(labels, dtype=torch.int64)
