"""From a user's tables to clicks in order."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lightning_sbr.data.frames import STARTS, Filtered
from lightning_sbr.data.logs.columns import (
    NO_COLUMN,
    USUAL_NAMES,
    find_columns,
    is_usual,
    item_column,
    listing,
    plain,
)
from lightning_sbr.data.logs.tables import Frame, is_frame, read_table
from lightning_sbr.data.logs.times import SECOND, BadTime, read_times
from lightning_sbr.data.sessions import fold_examples
from lightning_sbr.data.split import Step
from lightning_sbr.errors import UserError, suggest
from lightning_sbr.settings import NonNegative

NAMEABLE = ("session", "visitor", "item", "time", "order", "category", "event")
NO_VALUE = ["", "\\N"]  # the second is how databases write NULL
NO_OWNER = [*NO_VALUE, "NULL", "null"]  # an item may be called anything, but these are nobody
SMALL = r"^\d{1,8}([.,]\d+)?$"  # a clock without its colons, or a duration


class Clicks(Filtered):
    """Rows of `session` (numbered, oldest first), `owner` (its id), `item` and what else is known.

    That may be `time`, `category`, and for examples that came expanded, `target`.
    """

    columns: dict[str, str]  # by role, in words
    owners: pl.Series  # every id in the tables' order, even if none of its rows is left


@dataclass(kw_only=True)
class Reader:
    """How tables are read. Columns are recognised by their usual names; `none` ignores one.

    Args:
        session: The column of session ids.
        visitor: The column of visitor or user ids, which are cut into visits at each gap.
        item: The column of item ids.
        time: The column of times. Without one, the file's order is used.
        order: A column of numbers that orders clicks with the same time.
        category: The column of categories.
        event: The column of event types.
        events: The event types to keep, separated by commas. By default, all.
        gap_minutes: A visitor's longer pause starts a new session.
        day_first: Whether 01/02/2024 is in February. Needed only if no date shows it.
        time_format: A strftime pattern, or seconds, milliseconds, microseconds or nanoseconds.
        encoding: Of text files that are neither UTF-8 nor UTF-16, such as cp1252.
        header: For files without one, the columns' names, separated by commas.
        quotes: Whether " encloses values in text files. By default, if a value starts with one.
    """

    session: str | None = None
    visitor: str | None = None
    item: str | None = None
    time: str | None = None
    order: str | None = None
    category: str | None = None
    event: str | None = None
    events: list[str] | str | None = None
    gap_minutes: NonNegative = 30.0
    day_first: bool | None = None
    time_format: str | None = None
    encoding: str | None = None
    header: str | None = None
    quotes: bool | None = None

    def read(self, sources: Sequence[Path | Frame], *, targets: bool = True) -> Clicks:
        """The clicks of all `sources`. Without `targets` they are to be answered, not learnt from.

        Then each list of items is a session, and named columns and events need not be there.
        """
        names = ["the frame" if is_frame(source) else str(source) for source in sources]
        tables, found = zip(
            *(self._table(*each, targets) for each in zip(sources, names, strict=True)), strict=True
        )
        for name, other in zip(names, found, strict=True):
            if odd := (found[0].keys() ^ other.keys()) - {"category"}:
                raise UserError(f"Only one of {names[0]} and {name} has a column for {min(odd)}.")
        numbered = [t.with_row_index("row").with_columns(file=n) for n, t in enumerate(tables)]
        rows, columns = pl.concat(numbered, how="diagonal_relaxed"), dict(found[0])
        del tables, numbered
        if rows.is_empty():
            raise UserError(f"{names[0]} has a header and no rows.")
        owner = "session" if "session" in columns else "visitor"
        if "history" in columns:
            return _expanded(rows, columns, owner, names)

        log = Clicks(rows.rename({owner: "owner"}).with_columns(session=pl.col("owner")))
        del rows
        log.columns = columns
        self._drop_incomplete(log, owner, names[0], targets)
        self._read_times(log, names)
        self._form_sessions(log, owner)
        return log

    def read_categories(self, path: Path) -> pl.DataFrame:
        """A table of `item` and `category`."""
        found: dict[str, str] = {}

        def choose(header: Sequence[str]) -> list[str]:
            named = {"item": item_column(header, self.item), "category": self.category}
            found.update(find_columns(header, named, list(named), str(path)))
            if missing := named.keys() - found.keys():
                raise _no_column(str(path), min(missing), header)
            return list(found.values())

        table = read_table(path, choose, self._recognises, self.encoding, None, self.quotes)
        return pl.DataFrame({role: as_text(table[name], NO_VALUE) for role, name in found.items()})

    def _recognises(self, name: str) -> bool:
        given = (getattr(self, role) for role in NAMEABLE)
        return is_usual(name) or plain(name) in [plain(each) for each in given if each]

    def _table(
        self, source: Path | Frame, name: str, targets: bool
    ) -> tuple[pl.DataFrame, dict[str, str]]:
        found: dict[str, str] = {}

        def choose(header: Sequence[str]) -> list[str]:
            named = {role: getattr(self, role) for role in NAMEABLE}
            if not targets:
                there = {NO_COLUMN, *map(plain, header)}
                named = {role: c if c and plain(c) in there else None for role, c in named.items()}
            if not self.events and not self.event:
                del named["event"]  # it is only shown, so doubt about it does no harm
            found.update(find_columns(header, named, list(USUAL_NAMES), name))
            listed = "history" in found
            if listed and not targets:
                found.pop("item", None)
            if "item" not in found and (targets or not listed):
                raise _no_column(name, "item", header)
            if not (listed or "session" in found or "visitor" in found):
                raise _no_column(name, "session", header)
            if self.events and targets and "event" not in found:
                raise _no_column(name, "event", header)
            return list(dict.fromkeys(found.values()))

        table = read_table(
            source, choose, self._recognises, self.encoding, self.header, self.quotes
        )
        columns = {}
        for role, column in found.items():
            values = table[column]
            if values.dtype.is_nested() and role != "history":
                raise UserError(f"{name}: column {column!r} holds lists or records, not a {role}.")
            typed = role in ("time", "date") and values.dtype in (pl.Datetime, pl.Date, pl.Duration)
            missing = NO_VALUE if role in ("item", "category") else NO_OWNER
            columns[role] = values if typed or values.dtype == pl.List else as_text(values, missing)
        return pl.DataFrame(columns), found

    def _drop_incomplete(self, log: Clicks, owner: str, name: str, targets: bool) -> None:
        columns = log.columns
        present = pl.any_horizontal(pl.exclude("row", "file").is_not_null())
        log.keep("empty rows", present)
        headers = (pl.col("item") == columns["item"]) & (pl.col("owner") == columns[owner])
        log.keep("repeated headers", ~headers.fill_null(False))
        log.keep(f"rows without a {owner}", pl.col("owner").is_not_null())
        log.steps = [step._replace(sessions=0) for step in log.steps]
        if log.clicks.is_empty():
            raise UserError(f"{name} has no value in column {columns[owner]!r}.")
        if owner == "session" and "visitor" in columns:
            self._tell_visitors_apart(log)
        log.owners = log.clicks["owner"].unique(maintain_order=True)
        if self.events and "event" in columns:
            given = self.events.split(",") if isinstance(self.events, str) else self.events
            wanted = [event.strip().lower() for event in given]
            events = log.clicks["event"].str.to_lowercase()
            known = events.drop_nulls().unique(maintain_order=True).head(1000).to_list()
            if targets and (absent := [event for event in wanted if event not in known]):
                raise UserError(
                    f"{name} has no event {absent[0]!r} in column {columns['event']!r}."
                    f"{suggest(absent[0], known)} It has {', '.join(map(repr, known[:10]))}."
                )
            log.keep("events of other types", events.is_in(wanted).fill_null(False))
        log.keep("rows without an item", pl.col("item").is_not_null())
        for role in [role for role in ("time", "date") if role in columns][:1]:
            log.keep("rows without a time", pl.col(role).is_not_null())
        log.steps = [step for step in log.steps if step.clicks]
        log.clicks = log.clicks.drop("event", strict=False)

    def _tell_visitors_apart(self, log: Clicks) -> None:
        """Session ids may count per visitor. Two visitors in a session may be one who logged in."""
        pairs = log.clicks.select("owner", "visitor").unique()
        shared = (pairs["owner"].unique_counts() > 1).sum()
        if (self.session and self.visitor) or len(pairs) > 2 * pairs["owner"].n_unique():
            both = pl.concat_str("visitor", "owner", separator="/", ignore_nulls=True)
            log.clicks = log.clicks.with_columns(owner=both, session=both)
            log.columns["session"] += ", counted per visitor"
        elif shared:
            log.columns["visitor"] += f", not used, though {shared:,} session ids have several"
        else:
            del log.columns["visitor"]
        log.clicks = log.clicks.drop("visitor")

    def _read_times(self, log: Clicks, names: Sequence[str]) -> None:
        rows, columns = log.clicks, log.columns
        if "date" in columns:
            if "time" not in columns:
                rows, columns["time"] = rows.with_columns(time="date"), columns["date"]
            elif rows["time"].head(100).cast(pl.String).str.contains(r"^\d\d?:\d\d").all():
                day = pl.col("date").cast(pl.String).str.replace(r"[ T]00:00:00(\.0+)?$", "")
                rows = rows.with_columns(
                    time=pl.concat_str(day.fill_null(""), "time", separator=" ")
                )
                columns["time"] = f"{columns['date']} and {columns['time']}"
            elif not self.time and rows["time"].head(100).cast(pl.String).str.contains(SMALL).all():
                raise UserError(
                    f"In {names[0]}, the time could be {columns['date']!r} or {columns['time']!r}, "
                    "whose numbers are too small for a date. Name it with --data.time, and with "
                    "--data.order a column that orders the clicks of one date."
                )
            rows = rows.drop("date")
            del columns["date"]
        if rows.is_empty() and "time" in columns:
            rows = rows.cast({"time": pl.Int64})
        for role in {"time", "order"} & columns.keys() if len(rows) else ():
            try:
                if role == "time":
                    values, kind = read_times(rows[role], self.time_format, self.day_first)
                    columns[role] += f" ({kind})"
                else:
                    values = rows[role].cast(pl.Float64, strict=False)
                    if (bad := (values.is_null() & rows[role].is_not_null()).arg_true()).len():
                        raise BadTime(bad[0], "a number. Ignore the column by --data.order none")
            except BadTime as error:
                at = rows.row(error.row, named=True)
                raise UserError(
                    f"{names[at['file']]}: {str(at[role])[:60]!r} in column {columns[role]!r}, row "
                    f"{at['row'] + 1:,}, is not {error.expected}."
                ) from None
            rows = rows.with_columns(values.alias(role))
        columns.setdefault("time", "none, so the file's order is used")
        log.clicks = rows.drop("row", "file")

    def _form_sessions(self, log: Clicks, owner: str) -> None:
        columns, keys = log.columns, [role for role in ("time", "order") if role in log.clicks]
        timed, owners = "time" in keys, log.owners.to_frame("owner")
        if timed:  # ids order the sessions that start together, so that the rows' order does not
            owners = owners.sort("owner").sort(pl.first().str.len_bytes(), maintain_order=True)
        numbers = owners.with_row_index("session").lazy()
        joined = log.clicks.drop("session").lazy().join(numbers, "owner", maintain_order="left")
        # Only these columns are sorted. The others move once, at the end.
        rows = joined.select("session", *keys).collect(engine="streaming").with_row_index()
        for key in reversed(["session", *keys]):  # faster than by all at once
            rows = rows.sort(key, maintain_order=True)
        if timed:
            starts = STARTS
            if owner == "visitor":
                starts |= pl.col("time").diff() > self.gap_minutes * 60 * SECOND
                columns["visitor"] += f", cut at pauses over {self.gap_minutes:g} minutes"
            places = pl.col("time").filter(starts).rank("ordinal") - 1
            rows = rows.with_columns(session=places.gather(starts.cum_sum() - 1))
            rows = rows.sort("session", maintain_order=True)
        log.clicks = log.clicks.drop("order", strict=False).with_columns(rows["session"])
        for name in log.clicks.drop("session").columns:  # one at a time needs less memory
            log.clicks = log.clicks.with_columns(log.clicks[name].gather(rows["index"]))


def _expanded(
    rows: pl.DataFrame, columns: dict[str, str], owner: str, names: Sequence[str]
) -> Clicks:
    """Each row is a list of items, perhaps with the one that followed."""
    filled = rows.filter(pl.any_horizontal(pl.exclude("row", "file").is_not_null()))
    steps = [Step("empty rows", len(rows) - len(filled), 0)]
    lists = filled["history"]
    lists = (
        lists.cast(pl.List(pl.String)) if lists.dtype == pl.List else lists.str.extract_all(r"\S+")
    )
    if "item" not in columns:
        ids = (filled["row"] + 1).cast(pl.String)
        ids = filled[owner].fill_null(ids) if owner in columns else ids
        sessions = pl.DataFrame({"owner": ids, "item": lists})
    else:
        bad = filled.filter(filled["item"].is_null() | (lists.list.len().fill_null(0) == 0))
        if len(bad):
            raise UserError(
                f"{names[bad['file'][0]]}: row {bad['row'][0] + 1:,} lacks a value in column "
                f"{columns['history']!r} or {columns['item']!r}."
            )
        folded, context = fold_examples(lists.to_list(), filled["item"].to_list())
        sessions = pl.DataFrame({"item": folded, "context": context})
        sessions = sessions.with_columns(owner=pl.int_range(1, pl.len() + 1).cast(pl.String))
    clicks = sessions.with_row_index("session").explode("item").drop_nulls("item")
    if "context" in clicks.columns:
        place = pl.int_range(pl.len()).over("session")
        clicks = clicks.with_columns(target=place >= pl.col("context")).drop("context")
    log = Clicks(clicks, [step for step in steps if step.clicks])
    log.columns = {role: columns[role] for role in ("history", "item") if role in columns}
    log.owners = sessions["owner"].unique(maintain_order=True)
    return log


def as_text(values: pl.Series, missing: Sequence[str] = NO_VALUE) -> pl.Series:
    """Ids as text. pandas turns whole numbers into floats as soon as one is missing."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype == pl.Binary:  # such as UUIDs
        with suppress(pl.exceptions.PolarsError):
            return values.cast(pl.String)
        return values.bin.encode("hex")
    values = values.cast(pl.String)
    return values.set(values.is_in(missing).fill_null(False), None)


def _no_column(source: str, role: str, header: Sequence[str]) -> UserError:
    also = " or --data.visitor" if role == "session" else ""
    return UserError(
        f"{source} has no column that looks like the {role}. {listing(header)} Name it with "
        f"--data.{role}{also}. If there is no header, give one: --data.header session,time,item."
    )
