"""Reading times, however they are spelt, as nanoseconds since 1970 in UTC."""

from itertools import product
from typing import Literal

import polars as pl

from lightning_sbr.errors import UserError

SECOND = 10**9
DAY = 86_400 * SECOND
SPREADSHEET_DAYS, SPREADSHEET_1970 = (30_000, 60_000), 25_569  # days since 1899-12-30
EPOCH_UNITS = {"seconds": SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}

CLEAR_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"]
CLEAR_DATES += ["%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d %B %y", "%B %d, %Y", "%B %d %Y"]
CLEAR_DATES += ["%a, %d %B %Y", "%A, %B %d, %Y", "%A, %d %B %Y"]
DAY_FIRST = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y"]
MONTH_FIRST = [date.replace("d", "_").replace("m", "d").replace("_", "m") for date in DAY_FIRST]
CLOCKS = [
    "",
    *map("".join, product(" T", ["%H:%M:%S%.f", "%H:%M"], ["", "%#z", " %#z", " UTC", " GMT"])),
    *map("".join, product([" ", ", "], ["%I:%M:%S%.f %p", "%I:%M %p"])),
    *(", %H:%M:%S", ", %H:%M", "T%H%M%S", "T%H%M%S%#z", "%H%M%S", "%H%M"),
]


class BadTime(Exception):
    """The value at `row` cannot be read."""

    def __init__(self, row: int, expected: str) -> None:
        self.row, self.expected = row, expected


def read_times(
    values: pl.Series, spelling: str | None = None, day_first: bool | None = None
) -> tuple[pl.Series, str]:
    """The times, and in words what they were taken to be.

    >>> read_times(pl.Series(["1700000000.5"]))[0][0], read_times(pl.Series(["13/01/1970"]))[1]
    (1700000000500000000, 'day first')
    """
    if values.dtype.is_temporal():
        kind = pl.Duration("ns") if values.dtype == pl.Duration else pl.Datetime("ns")
        times = values.cast(kind, strict=False).to_physical()
        return _complete(times, "a date and time"), "dates"
    text = values.cast(pl.String)
    if spelling in EPOCH_UNITS:
        return _from_numbers(text, spelling)
    if spelling:
        return _complete(_parse(text, spelling), f"a time spelt {spelling}"), spelling
    compact_date = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d(\d\d)?)?$"
    sample = text.gather_every(max(len(text) // 100, 1))
    if sample.str.contains(r"^\d([.,]\d{1,5})?[eE]\+\d+$").all():
        raise BadTime(0, "exact: a spreadsheet has rounded it. Export the column as text")
    if (
        _numbers(sample).null_count() < len(sample) / 2
        and not sample.str.contains(compact_date).all()
    ):
        return _from_numbers(text)
    if (text.str.len_bytes() > text.str.len_chars()).any():  # asking is cheaper than a copy
        text = text.str.replace_many(["\u202f", "\u00a0"], [" ", " "])
    return _from_dates(text, day_first)


def _complete(times: pl.Series, expected: str) -> pl.Series:
    if times.has_nulls():
        raise BadTime(times.is_null().arg_true()[0], expected)
    return times


def _numbers(text: pl.Series) -> pl.Series:
    """Exactly, which floats would not be. Digits may be grouped, and the point be a comma."""
    whole = text.cast(pl.Int64, strict=False)
    if not whole.has_nulls():
        return whole
    grouped = pl.first().str.contains(r"^\d{1,3}([,.'\s]\d{3}){2,}$")
    bare = pl.when(grouped).then(pl.first().str.replace_all(r"\D", "")).otherwise(pl.first())
    bare = bare.str.replace(",", ".", literal=True)
    return text.to_frame().select(bare.cast(pl.Decimal(38, 12), strict=False)).to_series()


def _from_numbers(text: pl.Series, unit: str | None = None) -> tuple[pl.Series, str]:
    numbers = _complete(_numbers(text), "a number, as the other times are")
    sizes = numbers.cast(pl.Float64)
    middle = float(sizes.median())  # type: ignore[arg-type]
    if unit is None and sizes.is_between(*SPREADSHEET_DAYS).all():
        milliseconds = ((sizes - SPREADSHEET_1970) * (DAY // 10**6)).round()  # all that they hold
        unit, times = "spreadsheet days", milliseconds.cast(pl.Int64) * 10**6
    else:
        fitting = (name for name, size in EPOCH_UNITS.items() if middle * size < 100 * SECOND**2)
        unit = unit or next(fitting, "nanoseconds")
        if middle > SECOND / 2:  # a date, so one far from it is cut or in other units
            near = sizes.is_between(middle / 5, middle * 5)
            _complete(near.replace(False, None), f"in {unit} since 1970, as the other times are")
        fits = sizes.abs() * EPOCH_UNITS[unit] < 2**63
        _complete(fits.replace(False, None), f"in {unit} up to the year 2262")
        times = numbers * EPOCH_UNITS[unit]
    return times.cast(pl.Int64), unit


def _from_dates(text: pl.Series, day_first: bool | None) -> tuple[pl.Series, str]:
    expected = (
        "a time that we know how to read. Give its spelling, as in --data.time_format '%d %b %Y'"
    )
    clear = _parse_all(
        text, CLEAR_DATES, pl.Series([None], dtype=pl.Int64).new_from_index(0, len(text))
    )
    if not clear.has_nulls():
        return clear, "dates"
    orders = {"day first": DAY_FIRST, "month first": MONTH_FIRST}
    if day_first is not None:
        del orders["month first" if day_first else "day first"]
    readings = {
        name: _parse_all(text, CLEAR_DATES + dates, clear) for name, dates in orders.items()
    }
    (name, times), *others = sorted(readings.items(), key=lambda each: each[1].null_count())
    _complete(times, expected)
    for _, other in others:
        if not other.has_nulls() and (differing := (other != times).arg_true()).len():
            raise BadTime(
                differing[0],
                "clear about which is the day and which the month, nor is any other row. Settle it "
                "with --data.day_first true or --data.day_first false",
            )
    return times, name


def _parse_all(text: pl.Series, dates: list[str], known: pl.Series) -> pl.Series:
    """Fill in `known`, with the spelling of each first unread value, until one has none."""
    times = known.clone()
    while (unread := times.is_null().arg_true()).len():
        spellings, first = map("".join, product(dates, CLOCKS)), text.gather(unread[:1])
        spelling = next((each for each in spellings if _parse(first, each)[0] is not None), None)
        if spelling is None:
            break
        times.scatter(unread, _parse(text.gather(unread), spelling))
    return times


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    def parse(unit: Literal["us", "ns"]) -> pl.Series:
        times = pl.first().str.to_datetime(spelling, time_unit=unit, strict=False, cache=False)
        # Only the streaming engine parses one column on all cores.
        parsed = text.to_frame().lazy().select(times.dt.epoch(unit))
        return parsed.collect(engine="streaming").to_series()

    try:
        # Not in nanoseconds at once: %Y takes 13/02/24 for the year 13, and that would wrap round.
        micros = parse("us")
        exact = parse("ns") if text.str.contains(r"\.\d{7}").any() else micros * 1000
    except pl.exceptions.PolarsError as error:
        raise UserError(f"--data.time_format {spelling!r} cannot be used: {error}") from error
    return exact.set(micros.abs() >= 2**63 // 1000, None)
