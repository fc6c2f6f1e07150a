"""Recommendations as users receive them: in the terminal, or as JSON, CSV or Parquet."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from lightning_sbr.data.logs.columns import item_column
from lightning_sbr.data.logs.reading import as_text
from lightning_sbr.data.logs.tables import read_table
from lightning_sbr.display import note, show_table
from lightning_sbr.errors import UserError
from lightning_sbr.files import atomic, write_spreadsheet
from lightning_sbr.recommender import Recommendation, Recommender

FORMATS = (".csv", ".tsv", ".parquet", ".json", ".jsonl")
SHOWN_SESSIONS = 50


def as_frame(answer: Recommendation) -> pl.DataFrame:
    """One answer in the shape of `Recommender.recommend_all`."""
    kinds = {"items": pl.List(pl.String), "scores": pl.List(pl.Float32)}
    return pl.DataFrame([vars(answer)], schema_overrides=kinds | {"unknown": pl.List(pl.String)})


def as_dicts(answers: pl.DataFrame) -> Iterator[dict[str, Any]]:
    for row in answers.iter_rows(named=True):
        session = {"session": row.pop("session")} if "session" in row else {}
        yield session | Recommendation(**row).as_dict()


def as_json(answers: pl.DataFrame) -> str:
    """An object for the items on a command line, and a list of them for a file of sessions."""
    dicts = list(as_dicts(answers))
    return json.dumps(dicts if "session" in answers.columns else dicts[0], ensure_ascii=False)


def as_rows(answers: pl.DataFrame) -> pl.DataFrame:
    """A row per recommended item. A session without any keeps one row, with nulls."""
    filled = answers.select(
        pl.exclude("items", "scores", "unknown", "fallback"),
        rank=pl.int_ranges(1, pl.col("items").list.len() + 1),
        item="items",
        score="scores",
        fallback="fallback",
        unknown=pl.col("unknown").list.join(" "),
    )
    return filled.explode("rank", "item", "score", empty_as_null=True)


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"--out must end in one of {', '.join(FORMATS)}.")
    if path.exists():
        raise UserError(f"{path} exists already. Remove it, or choose another --out.")


def write(answers: pl.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        write_spreadsheet(as_rows(answers), path)
        return
    with atomic(path) as scratch, scratch.open("wb") as file:
        if suffix == ".parquet":
            as_rows(answers).write_parquet(file)
        elif suffix == ".json":
            file.write(as_json(answers).encode())
        else:
            lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in as_dicts(answers))
            file.writelines(line.encode() for line in lines)


def show(answers: pl.DataFrame) -> None:
    rows = as_rows(answers.head(SHOWN_SESSIONS)).drop("unknown")
    rows = rows.with_columns(
        pl.col("score").map_elements("{:.4g}".format, pl.String),
        fallback=pl.when("fallback").then(pl.lit("popular")),
    )
    rows = rows if answers["fallback"].any() else rows.drop("fallback")
    show_table(rows.columns, rows.iter_rows())
    if len(answers) > SHOWN_SESSIONS:
        note(f"These are the first {SHOWN_SESSIONS} of {len(answers):,}. --out FILE writes all.")


def report_gaps(answers: pl.DataFrame) -> None:
    unknown = answers["unknown"].explode().drop_nulls().unique(maintain_order=True)
    if len(unknown):
        shown = ", ".join(map(repr, unknown.head(5))) + (" ..." if len(unknown) > 5 else "")
        note(f"Ignored {len(unknown):,} item(s) that the model has never seen: {shown}")
    if fallbacks := answers["fallback"].sum():
        note(f"{fallbacks:,} session(s) had no known item, and got popular items as a fallback.")


def read_allowed(path: Path, recommender: Recommender) -> list[str]:
    """The item column of a table, or a plain list with an id on each line."""

    def choose(header: Sequence[str]) -> Sequence[str]:
        column = item_column(header, item)
        if column is None and len(header) > 1:
            raise UserError(f"{path} must have an item column, or just an id on each line.")
        return [column or header[0]]

    def is_header(name: str) -> bool:
        return name not in recommender.numbers and item_column([name], item) is not None

    item = recommender.reading.get("item")
    ids = read_table(path, choose, is_header, recommender.reading.get("encoding")).to_series()
    allowed = [ids.name, *as_text(ids).drop_nulls()]  # a header is one more unknown id
    if not any(each in recommender.numbers for each in allowed):
        raise UserError(f"{path} names no item that the run knows. Its last is {allowed[-1]!r}.")
    return allowed
