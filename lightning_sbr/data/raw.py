"""The benchmarks, rebuilt from their publishers' raw files."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from lightning_sbr.data.cache import cached
from lightning_sbr.data.download import mirrored, unpack
from lightning_sbr.data.module import SessionData
from lightning_sbr.data.preprocessing import Protocol, preprocess
from lightning_sbr.data.published import Diginetica, Tmall, Yoochoose64
from lightning_sbr.data.raw_files import Column, RawFile, moment, seconds, whole_number
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError
from lightning_sbr.files import cache_folder


class RawBenchmark(SessionData):
    """A benchmark that is preprocessed here, as the papers did it.

    Args:
        folder: Where the publisher's files are. By default in SBR_MIRROR or the cache.
    """

    name: str  # its folder in the cache and in a mirror
    source: ClassVar[str]  # where users get the files
    files: ClassVar[list[RawFile]]  # the clicks, then perhaps the items' categories
    protocol: ClassVar[Protocol]

    def __init__(self, folder: str | Path | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.folder = folder and Path(folder).expanduser()

    def read(self, paths: Mapping[str, Path]) -> Split:
        clicks, *others = self.files
        categories = [file.read(paths[file.name]) for file in others]
        return preprocess(
            clicks.read(paths[clicks.name]), self.protocol, next(iter(categories), None)
        )

    def download(self, folder: Path) -> None:
        """Put the files there, if the publisher has a plain address."""

    def _paths(self) -> tuple[Path, dict[str, Path]]:
        names = [file.name for file in self.files]
        folder = self.folder or mirrored(self.name, names) or cache_folder() / self.name
        return folder, {name: folder / name for name in names}

    @property
    def at_hand(self) -> bool:
        return all(path.is_file() for path in self._paths()[1].values())

    def load(self) -> Split:
        folder, paths = self._paths()
        failure = ""
        if not self.folder and not self.at_hand:
            try:
                self.download(folder)
            except UserError as error:
                failure = f"{error} "
        if missing := [file.describe() for file in self.files if not paths[file.name].is_file()]:
            raise UserError(
                f"{failure}{folder} has no {' and no '.join(missing)}. Get it from {self.source}, "
                "and put it there or name its folder with --data.folder."
            )
        return cached(self.read, paths, self.protocol)


class DigineticaRaw(RawBenchmark):
    name = "diginetica"
    source = "https://competitions.codalab.org/competitions/11161"
    protocol = Protocol(test_span=timedelta(days=7))
    published_counts = Diginetica.published_counts
    views = RawFile(
        "train-item-views.csv",
        {
            "session": whole_number("sessionId"),
            "item": whole_number("itemId"),
            "order": whole_number("timeframe"),
            "time": moment("eventdate", "2016-05-09", "%Y-%m-%d"),
        },
    )
    categories = RawFile(
        "product-categories.csv",
        {"item": whole_number("itemId"), "category": whole_number("categoryId")},
    )
    files: ClassVar = [views, categories]


class Yoochoose64Raw(RawBenchmark):
    name = "yoochoose"
    archive = "https://s3-eu-west-1.amazonaws.com/yc-rdata/yoochoose-data.7z"
    source = f"the archive {archive}"
    protocol = Protocol(test_span=timedelta(days=1), fraction=64)
    published_counts = Yoochoose64.published_counts
    clicks = RawFile(
        "yoochoose-clicks.dat",
        {
            "session": whole_number("session"),
            "time": moment("timestamp", "2014-04-07T10:51:09.277Z", "%Y-%m-%dT%H:%M:%S%.fZ"),
            "item": whole_number("item"),
            "category": Column("category", "a category", lambda text: text.cast(pl.Categorical)),
        },
        header_optional=True,
    )
    files: ClassVar = [clicks]

    def download(self, folder: Path) -> None:
        unpack(self.archive, self.clicks.name, folder)


class Yoochoose4(Yoochoose64Raw):
    protocol = Protocol(test_span=timedelta(days=1), fraction=4)
    published_counts: ClassVar = Yoochoose64.published_counts | {"train_examples": 5_917_745}


class TmallRaw(RawBenchmark):
    name = "tmall"
    source = (
        "the data folder linked from https://github.com/rn5l/session-rec (the IJCAI-15 download, "
        "user_log_format1.csv, is not this file)"
    )
    protocol = Protocol(test_span=timedelta(seconds=100), max_length=40, last_session=120_000)
    published_counts = Tmall.published_counts
    clicks = RawFile(
        "dataset15.csv",
        {
            "session": whole_number("SessionId"),
            "item": whole_number("ItemId"),
            "time": seconds("Time"),
        },
    )
    files: ClassVar = [clicks]
