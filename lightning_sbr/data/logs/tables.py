"""Opening a file as a table, whichever way it was saved. Text files give text columns."""

import csv
import hashlib
import io
import json
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from fsspec.compression import compr
from fsspec.utils import infer_compression

from lightning_sbr.data.logs.separated import copy_as_utf8, read_separated
from lightning_sbr.errors import UserError
from lightning_sbr.files import atomic, cache_folder

PARQUET, JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".inter")

Frame = Any  # of polars or pandas


def format_of(path: Path) -> str:
    """The suffix that is left without that of any compression."""
    name = path.name.lower()
    return Path(Path(name).stem if infer_compression(name) else name).suffix


def files_in(folder: Path) -> list[Path]:
    """At any depth, with day-2 before day-10. Hidden and `_` files are not data."""

    def natural(path: Path) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))

    return [
        path
        for path in sorted(folder.rglob("*"), key=natural)
        if path.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
    ]


def is_table(path: Path) -> bool:
    return format_of(path) in PARQUET + JSON_LINES + TEXT or bool(infer_compression(path.name))


def is_frame(source: Any) -> bool:
    return type(source).__module__.partition(".")[0] in ("polars", "pandas")


def as_polars(frame: Frame) -> pl.DataFrame:
    """Column by column, because `pl.from_pandas` would need pyarrow."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    frame = frame.reset_index(drop=not any(frame.index.names))
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind in "Mm":
            values = column.to_numpy(f"{column.dtype.kind}8[ns]")  # times, in UTC, or durations
        elif column.dtype.kind in "iuf" and not hasattr(column.dtype, "na_value"):
            values = column.to_numpy()
        elif any(map(np.ndim, column.head(100))):
            values = [list(map(str, each)) if np.ndim(each) else None for each in column]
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
    quotes: bool | None = None,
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
            suffix = format_of(Path(file.name) if isinstance(file, zipfile.ZipExtFile) else source)
            if start == b"PAR1" or suffix in PARQUET:
                columns = choose(list(pl.read_parquet_schema(file)))
                file.seek(0)
                return pl.read_parquet(file, columns=list(columns))
            text = io.TextIOWrapper(file, encoding or json.detect_encoding(start))
            if suffix in JSON_LINES:
                return _read_json_lines(text, scratch, choose)
            return read_separated(source, text, scratch, choose, recognises, header, quotes)
    except (UnicodeError, LookupError) as error:
        raise UserError(
            f"{source} is not {encoding or 'UTF-8 or UTF-16'} text ({error}). Name its encoding, "
            "as in --data.encoding cp1252."
        ) from error
    except (
        *(pl.exceptions.PolarsError, csv.Error, OSError, EOFError),
        *(lzma.LZMAError, zlib.error, zipfile.BadZipFile),
    ) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        hint = " It must have one object on each line." * (format_of(source) in JSON_LINES)
        hint += ' If " is a plain character in it, say --data.quotes false.' * (
            format_of(source) in TEXT
        )
        raise UserError(f"Cannot read {source}, which may be cut short: {cause}.{hint}") from error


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


def _read_json_lines(
    text: IO[str], scratch: IO[bytes], choose: Callable[[Sequence[str]], Sequence[str]]
) -> pl.DataFrame:
    copy_as_utf8("", text, scratch)
    found = pl.scan_ndjson(scratch, infer_schema_length=10_000).collect_schema()
    kinds: dict[str, Any] = {
        name: pl.List(pl.String) if found[name] == pl.List else pl.String
        for name in choose(found.names())
    }
    scratch.seek(0)
    return pl.read_ndjson(scratch, schema=kinds)
