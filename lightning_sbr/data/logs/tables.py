"""Opening a file as a table, whichever way it was saved. Text files give text columns."""

import csv
import hashlib
import io
import json
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl
from fsspec.compression import compr
from fsspec.utils import infer_compression

from lightning_sbr.errors import UserError
from lightning_sbr.files import atomic, cache_folder

PARQUET, JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".inter")
SEPARATORS = ",;\t|"
HEADER_LINES = 100  # the header is among the first so many
LONGEST_LINE = 1 << 20
OVERFLOW = "\0overflow"  # takes whatever a row has beyond the header's columns

Frame = Any  # of polars or pandas


def format_of(path: Path) -> str:
    """The suffix that is left without that of any compression."""
    name = path.name.lower()
    return Path(Path(name).stem if infer_compression(name) else name).suffix


def tables_in(folder: Path) -> list[Path]:
    """The tables at any depth, with day-2 before day-10. Hidden and `_` files are not data."""

    def natural(path: Path) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))

    return [
        path
        for path in sorted(folder.rglob("*"), key=natural)
        if path.is_file()
        and (format_of(path) in PARQUET + JSON_LINES + TEXT or infer_compression(path.name))
        and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
    ]


def is_frame(source: Any) -> bool:
    return type(source).__module__.partition(".")[0] in ("polars", "pandas")


def as_polars(frame: Frame) -> pl.DataFrame:
    """Column by column, because `pl.from_pandas` would need pyarrow."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    frame = frame.reset_index(drop=not any(frame.index.names))
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind == "M":
            values = column.to_numpy("datetime64[ns]")  # in UTC
        elif column.dtype.kind in "iuf" and not hasattr(column.dtype, "na_value"):
            values = column.to_numpy()
        else:
            values = column.astype("string").to_numpy(object, na_value=None).tolist()
        columns[str(name)] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(columns)


def store(frame: Frame) -> Path:
    """Keep a frame in the cache, where a resumed run and other processes can find it."""
    content = io.BytesIO()
    as_polars(frame).write_parquet(content)
    digest = hashlib.sha256(content.getbuffer()).hexdigest()[:12]
    path = cache_folder() / "frames" / f"frame-{digest}.parquet"
    with atomic(path) as scratch:
        scratch.write_bytes(content.getbuffer())
    return path


def read_table(
    source: Path | Frame,
    choose: Callable[[Sequence[str]], Sequence[str]],
    recognises: Callable[[str], bool],
    encoding: str | None = None,
    header: str | None = None,
) -> pl.DataFrame:
    """The columns that `choose` picks from the header, which is the line best recognised."""
    if is_frame(source):
        frame = as_polars(source)
        return frame[list(choose(frame.columns))]
    if format_of(source) in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{source} is a workbook. Save its sheet as CSV.")
    if not source.stat().st_size:
        raise UserError(f"{source} is empty.")
    try:
        with _opened(source) as file, tempfile.TemporaryFile() as scratch:
            start = file.read(4)
            file.seek(0)
            if start == b"PAR1" or format_of(source) in PARQUET:
                columns = choose(list(pl.read_parquet_schema(file)))
                file.seek(0)
                return pl.read_parquet(file, columns=list(columns))
            text = io.TextIOWrapper(file, encoding or json.detect_encoding(start))
            if format_of(source) in JSON_LINES:
                return _read_json_lines(text, scratch, choose)
            return _read_separated(source, text, scratch, choose, recognises, header)
    except UnicodeError as error:
        raise UserError(
            f"{source} is not {encoding or 'UTF-8 or UTF-16'} text ({error}). Name its encoding, "
            "as in --data.encoding cp1252."
        ) from error
    except (
        *(pl.exceptions.PolarsError, csv.Error, OSError, EOFError, LookupError),
        *(lzma.LZMAError, zlib.error, zipfile.BadZipFile),
    ) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(f"Cannot read {source}, which may be cut short: {cause}") from error


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    compression = infer_compression(path.name.lower())
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if compression == "zip":
            archive = stack.enter_context(zipfile.ZipFile(file))
            names = [n for n in archive.namelist() if not re.search("/$|^__MACOSX/", n)]
            if len(names) != 1:
                raise UserError(f"{path} holds {len(names)} files. Unpack it and name the folder.")
            file = stack.enter_context(archive.open(names[0]))
        elif compression:
            file = stack.enter_context(compr[compression](file, mode="rb"))
        yield file


def _copy(start: str, text: IO[str], scratch: IO[bytes]) -> None:
    """polars reads only UTF-8, and no lines that end in a bare carriage return."""
    copy = io.TextIOWrapper(scratch, "utf-8", newline="")
    copy.write(start)
    shutil.copyfileobj(text, copy, 1 << 22)
    copy.detach().seek(0)


def _read_json_lines(
    text: IO[str], scratch: IO[bytes], choose: Callable[[Sequence[str]], Sequence[str]]
) -> pl.DataFrame:
    _copy("", text, scratch)
    found = pl.scan_ndjson(scratch, infer_schema_length=10_000).collect_schema()
    kinds: dict[str, Any] = {
        name: pl.List(pl.String) if found[name] == pl.List else pl.String
        for name in choose(found.names())
    }
    scratch.seek(0)
    return pl.read_ndjson(scratch, schema=kinds)


def _read_separated(
    path: Path,
    text: IO[str],
    scratch: IO[bytes],
    choose: Callable[[Sequence[str]], Sequence[str]],
    recognises: Callable[[str], bool],
    header: str | None,
) -> pl.DataFrame:
    lines = list(islice(iter(lambda: text.readline(LONGEST_LINE), ""), HEADER_LINES))
    if not "".join(lines).strip():
        raise UserError(f"{path} is empty.")
    readings = [
        (n, mark, _cells(line, mark)) for n, line in enumerate(lines) for mark in SEPARATORS
    ]
    if header:
        names, first = [name.strip() for name in header.split(",")], 0
        separator = max(SEPARATORS, key="".join(lines).count)
    else:
        line, separator, names = max(
            readings, key=lambda each: (sum(map(recognises, each[2])), len(each[2]))
        )
        if not any(map(recognises, names)):
            line = next(n for n, each in enumerate(lines) if each.strip())
            names = _cells(lines[line], separator)
        first = line + 1
    chosen = choose(names)
    numbers = [str(place) for place in range(len(names))]
    _copy(separator.join([*numbers, OVERFLOW]) + "\n" + "".join(lines[first:]), text, scratch)

    last_line = _last_line(scratch)
    last_cells = _cells(last_line, separator)
    if last_line.strip() and len(last_cells) <= max(map(names.index, chosen)):
        raise UserError(
            f"{path} is cut short, or ends in a line that is no row: {last_line[-100:]!r} has no "
            f"value for column {names[len(last_cells)]!r}."
        )
    columns = {str(names.index(name)): name for name in chosen}
    table = pl.read_csv(
        scratch,
        separator=separator,
        infer_schema=False,
        columns=[*columns, OVERFLOW],
        truncate_ragged_lines=True,
    )
    table = table.rename(columns).with_columns(pl.all().str.strip_chars())
    for row in (table[OVERFLOW] != "").arg_true().head(1):
        raise UserError(
            f"{path}: row {row + 1:,} has more values than the header has columns, such as "
            f"{table[OVERFLOW][row][:40]!r}. Put values that hold {separator!r} in quotes."
        )
    return table.drop(OVERFLOW)


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _last_line(file: IO[bytes]) -> str:
    """What follows the last line end: nothing, unless the file was typed or cut."""
    file.seek(max(file.seek(0, io.SEEK_END) - LONGEST_LINE, 0))
    line = file.read().rpartition(b"\n")[2].decode(errors="replace")
    file.seek(0)
    return line
