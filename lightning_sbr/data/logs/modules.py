"""The DataModules for a user's own tables."""

import re
from abc import abstractmethod
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import polars as pl

from lightning_sbr.data.cache import cached
from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.logs import splitting
from lightning_sbr.data.logs.columns import NO_COLUMN
from lightning_sbr.data.logs.reading import Clicks, Reader
from lightning_sbr.data.logs.splitting import Splitter
from lightning_sbr.data.logs.tables import Frame, files_in, is_frame, is_table
from lightning_sbr.data.module import SessionData
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Split, Step
from lightning_sbr.errors import UserError
from lightning_sbr.settings import check_values

Options = TypeVar("Options", Reader, Splitter)


class OwnTables(SessionData):
    """Tables in the user's own ids.

    Args:
        source: A file, a folder, or a polars or pandas frame.
        categories: A second file, with a column of items and one of their categories.
    """

    option_groups: ClassVar[tuple[type, ...]] = (Reader,)

    def __init__(
        self, source: str | PathLike[str] | Frame, categories: str | None = None, **options: Any
    ) -> None:
        self.reader, self.splitter = _take(Reader, options), _take(Splitter, options)
        super().__init__(**options)
        self.source: Path | Frame = source if is_frame(source) else Path(source).expanduser()
        self.label = "the frame" if is_frame(source) else str(source)
        self.categories = Path(categories).expanduser() if categories else None

    @property
    def sources(self) -> list[Path | Frame]:
        if is_frame(self.source) or not self.source.is_dir():
            return [self.source]
        listed = self.categories and self.categories.resolve()
        if not (
            files := [p for p in files_in(self.source) if is_table(p) and p.resolve() != listed]
        ):
            raise UserError(
                f"{self.source} has no CSV, TSV, Parquet or JSON Lines file, and no prepared split."
            )
        return files

    def load(self) -> Split:
        if is_frame(self.source):
            return self.read()
        files = [*self.sources, *filter(None, [self.categories])]
        settings = self.reader, self.splitter, bool(self.categories)
        return cached(
            self.read, {path.name + str(n): path for n, path in enumerate(files)}, settings
        )

    @abstractmethod
    def read(self, _: object = None) -> Split:
        """Read `sources`, which the cache passes in too."""

    def clicks(self, *, categories: bool = False, targets: bool = True) -> Clicks:
        """Those of all `sources`."""
        log = self._reader(categories).read(self.sources, targets=targets)
        if not is_frame(self.source) and self.source.is_dir():
            others = [path.name for path in files_in(self.source) if not is_table(path)]
            skipped = (
                f", and {len(others):,} skipped as no tables, such as {others[0]}" if others else ""
            )
            log.columns["files"] = f"{len(self.sources):,} read{skipped}"
        return log

    def _reader(self, categories: bool) -> Reader:
        """With a file of categories, --data.category names a column of that one."""
        return (
            self.reader
            if categories and not self.categories
            else replace(self.reader, category=NO_COLUMN)
        )

    def listed_categories(self) -> pl.DataFrame | None:
        return self.reader.read_categories(self.categories) if self.categories else None

    def _to_score(self, log: Clicks, catalogue: Catalogue) -> Split:
        splitting.require_sessions(log, self.label)
        facts, example = splitting.describe(log), log.clicks["item"][0]
        if "time" in log.clicks.columns:
            facts["begins"] = splitting.spell(log.clicks["time"].min())
        unseen = splitting.keep_known(log, catalogue, among=pl.lit(True))
        test = splitting.numbered(log.clicks, catalogue)
        if not test.num_examples:
            raise UserError(
                f"No session of {self.label} has two items that the run knows. Its items are like "
                f"{example!r}, and the run's like {catalogue.ids[0]!r}."
            )
        return Split(catalogue, test, test, log.steps, facts, unseen)


class ClickLog(OwnTables):
    """A log of your own: a file, a folder of files or a frame. It is split by time."""

    option_groups = (Reader, Splitter)

    def read(self, _: object = None) -> Split:
        return self.splitter.split(
            self.clicks(categories=True), self.listed_categories(), self.label
        )

    def to_score(self, catalogue: Catalogue) -> Split:
        """All of the log."""
        log = self.clicks()
        self.splitter.tidy(log)
        return self._to_score(log, catalogue)


class SplitTables(OwnTables):
    """A folder with a training and a test table, as GRU4Rec, session-rec and RecBole write them."""

    @property
    def sources(self) -> list[Path]:
        """The training tables, then the test table."""
        parts = find_parts(self.source)
        for part in ("train", "test"):
            if len(parts[part]) != 1:
                names = ", ".join(path.name for path in parts[part]) or "none"
                raise UserError(f"{self.source} must have one {part} file, and has: {names}.")
        return [*parts["train"], *parts["valid"], *parts["test"]]

    def read(self, _: object = None) -> Split:
        logs = [self._reader(True).read([path]) for path in self.sources]
        for log, path in zip(logs, self.sources, strict=True):
            splitting.require_sessions(log, str(path))
        clicks = pl.concat([log.clicks for log in logs], how="diagonal_relaxed")
        catalogue = splitting.make_catalogue(clicks, self.listed_categories())
        *train, test = (splitting.numbered(log.clicks, catalogue) for log in logs)
        steps: list[Step] = [step for log in logs for step in log.steps]
        return Split(catalogue, Sessions.join(train), test, steps, {"columns": logs[0].columns})

    def to_score(self, catalogue: Catalogue) -> Split:
        return self._to_score(self._reader(False).read(self.sources[-1:]), catalogue)


def find_parts(folder: Path) -> dict[str, list[Path]]:
    """Tables by the part that their names give. session-rec's `train_full` holds its other two."""
    words = {
        path: set(re.split(r"[\W_]", path.name.lower()))
        for path in files_in(folder)
        if path.parent == folder and is_table(path)
    }

    def named(*any_of: str) -> list[Path]:
        return [path for path, found in words.items() if found.intersection(any_of)]

    train, valid = named("train", "training"), named("valid", "validation", "val", "dev")
    if full := [path for path in train if "full" in words[path]]:
        train, valid = full, []
    return {"train": [p for p in train if p not in valid], "valid": valid, "test": named("test")}


def _take(kind: type[Options], options: dict[str, Any]) -> Options:
    given = {f.name: options.pop(f.name) for f in fields(kind) if f.name in options}
    check_values(kind, given, "data.")
    return kind(**given)
