"""Reading a publisher's raw file, whose columns are known in advance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from lightning_sbr.data.logs.columns import plain
from lightning_sbr.errors import UserError


class Column(NamedTuple):
    header: str  # as the publisher spells it
    kind: str  # for messages
    parse: Callable[[pl.Expr], pl.Expr]  # gives null for a bad value


def whole_number(header: str) -> Column:
    return Column(header, "a whole number", lambda text: text.cast(pl.Int64, strict=False))


def moment(header: str, example: str, spelling: str) -> Column:
    """A time to the second: the papers' scripts drop its fraction, which decides ties."""

    def parse(text: pl.Expr) -> pl.Expr:
        time = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        modern = time >= datetime(1970, 1, 1)  # %Y would read 09-05-16 as the year 9
        return pl.when(modern).then(time.dt.truncate("1s"))

    return Column(header, f"a time such as {example}", parse)


def seconds(header: str) -> Column:
    def parse(text: pl.Expr) -> pl.Expr:
        micros = text.cast(pl.Float64, strict=False) * 1e6
        return micros.round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))

    return Column(header, "a number of seconds", parse)


@dataclass(frozen=True)
class RawFile:
    name: str
    columns: Mapping[str, Column]  # by our name for each
    header_optional: bool = False  # without one, the file has just these columns, in this order

    def describe(self) -> str:
        return f"{self.name} ({', '.join(column.header for column in self.columns.values())})"

    def read(self, path: Path) -> pl.DataFrame:
        """The columns, parsed, under our names. Empty rows are skipped and bad values refused."""
        try:
            text = self._scan(path)
            parsed = text.select(
                c.parse(pl.col(name)) for name, c in self.columns.items()
            ).collect()
            for name, column in self.columns.items():
                if parsed[name].has_nulls():
                    row = parsed[name].is_null().arg_true()[0]
                    value = text.select(name).slice(row, 1).collect().item() or ""
                    raise UserError(
                        f"{path}: {column.header} in data row {row + 1:,} is {value[:40]!r}, which "
                        f"is not {column.kind}. Use the publisher's file as it was downloaded."
                    )
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"Cannot read {path} as {self.describe()}: {cause}") from error
        if parsed.is_empty():
            raise UserError(f"{path} has no rows. Download {self.name} again.")
        return parsed

    def _scan(self, path: Path) -> pl.LazyFrame:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = iter(partial(file.readline, 10_000), "")
            blank, first = next(
                ((n, line) for n, line in enumerate(lines) if line.strip()), (0, "")
            )
        separator = max(",;\t|", key=first.count)
        found = [plain(cell) for cell in first.split(separator)]
        wanted = [plain(column.header) for column in self.columns.values()]
        has_header = not (self.header_optional and found[0].isdigit())
        if has_header and set(wanted) <= set(found):
            places = [found.index(header) for header in wanted]
        elif self.header_optional and len(found) == len(wanted):
            places = list(range(len(wanted)))  # users give it headers of their own
        else:
            raise UserError(
                f"{path} is not the expected {self.describe()}: its first line is "
                f"{first.strip()[:100]!r}. Use the publisher's file as it was downloaded."
            )
        rows = pl.scan_csv(
            path,
            has_header=has_header,
            skip_lines=blank,
            separator=separator,
            infer_schema=False,
            glob=False,
        )
        return rows.select(
            pl.nth(place).str.strip_chars().alias(name)
            for name, place in zip(self.columns, places, strict=True)
        ).filter(pl.any_horizontal(pl.all() != ""))
