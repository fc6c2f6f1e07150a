"""CSV and its relatives: finding the header, and noticing what polars would let pass."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from lightning_sbr.errors import UserError

SEPARATORS = ",;\t|"
HEADER_LINES = 100  # the header is among the first so many
LONGEST_LINE = 1 << 20
OVERFLOW = "\0overflow"  # takes whatever a row has beyond the header's columns


def read_separated(
    path: Path,
    text: IO[str],
    scratch: IO[bytes],
    choose: Callable[[Sequence[str]], Sequence[str]],
    recognises: Callable[[str], bool],
    header: str | None,
    quotes: bool | None,
) -> pl.DataFrame:
    lines = list(islice(iter(lambda: text.readline(LONGEST_LINE), ""), HEADER_LINES))
    if not "".join(lines).strip():
        raise UserError(f"{path} is empty.")
    if header:
        names, first = [name.strip() for name in header.split(",")], 0
        separator = max(SEPARATORS, key="".join(lines).count)
    else:
        first, separator, names = _find_header(lines, recognises)
    columns = {str(names.index(name)): name for name in choose(names)}
    start = separator.join([*map(str, range(len(names))), OVERFLOW]) + "\n" + "".join(lines[first:])
    line_ends, quoted = copy_as_utf8(start, text, scratch, separator)
    _check_end(path, scratch, separator, names, max(map(int, columns)))

    rows = pl.scan_csv(
        scratch,
        separator=separator,
        quote_char='"' if (quoted if quotes is None else quotes) else None,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    rows = rows.select(pl.col(*columns, OVERFLOW).str.strip_chars()).rename(columns)
    table = rows.collect(engine="streaming")
    if quotes is None and separator == "\t" and len(table) + 1 < line_ends:
        raise UserError(
            f"{path} has quotes that reach over line ends, and much TSV has no quoting. "
            "Say --data.quotes false if each line is a row, and --data.quotes true if not."
        )
    for row in (table[OVERFLOW] != "").arg_true().head(1):
        raise UserError(
            f"{path}: row {row + 1:,} has more values than the header has columns, such as "
            f"{table[OVERFLOW][row][:40]!r}. Put values that hold {separator!r} in quotes."
        )
    return table.drop(OVERFLOW)


def copy_as_utf8(
    start: str, text: IO[str], scratch: IO[bytes], separator: str = ""
) -> tuple[int, bool]:
    """polars reads only UTF-8, and no bare carriage returns.

    Returns the number of line ends, and whether any value starts with a quote.
    """
    chunk, line_ends, quoted = start or text.readline(), 0, False
    while chunk:
        line_ends += chunk.count("\n")
        quoted = quoted or (
            '"' in chunk and any(f'{m}"' in f"\n{chunk}" for m in (separator, "\n"))
        )
        scratch.write(chunk.encode())
        chunk = text.read(1 << 22) + text.readline(LONGEST_LINE)
    scratch.seek(0)
    return line_ends, quoted


def _find_header(lines: list[str], recognises: Callable[[str], bool]) -> tuple[int, str, list[str]]:
    """The number of the line after it, the separator and the names."""
    readings = [
        (n, mark, _cells(line, mark)) for n, line in enumerate(lines) for mark in SEPARATORS
    ]
    line, separator, names = max(readings, key=lambda r: (sum(map(recognises, r[2])), len(r[2])))
    if not any(map(recognises, names)):
        line = next(n for n, each in enumerate(lines) if each.strip())
    return line + 1, separator, _cells(lines[line], separator)


def _check_end(path: Path, file: IO[bytes], separator: str, names: list[str], needed: int) -> None:
    """A file without a last line end was typed or cut. Refuse it if its last row looks cut."""
    file.seek(max(file.seek(0, io.SEEK_END) - LONGEST_LINE, 0))
    *before, line = file.read().decode(errors="replace").split("\n")[-20:]
    file.seek(0)
    if not line.strip():
        return
    cells = _cells(line, separator)
    if len(cells) <= needed:
        raise UserError(
            f"{path} is cut short, or ends in a line that is no row: {line[-100:]!r} has no "
            f"value for column {names[len(cells)]!r}."
        )
    above = [value for row in before[1:] for value in _cells(row, separator)[needed:][:1]]
    dates = len(cells) == needed + 1 and all(re.match(r"\d+[-/.]\d+[-/.]\d", v) for v in above)
    if dates and len(above) > 2 and len(cells[-1]) < min(map(len, above)) == max(map(len, above)):
        raise UserError(
            f"{path} seems cut short: its last {names[needed]!r} is {cells[-1]!r}, after "
            f"{above[-1]!r}. If that is right, add a line end to the file."
        )


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
