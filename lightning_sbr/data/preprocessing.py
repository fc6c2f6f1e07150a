"""The preprocessing that the papers share, from raw clicks to a split.

It follows their scripts in every quirk, so that it rebuilds their benchmarks: items are counted
over the test period too, and a session that falls exactly on the boundary is lost. That makes it
a poor way to prepare a log of your own.
"""

from dataclasses import dataclass, replace
from datetime import timedelta

import polars as pl
import torch

from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.frames import (
    Filtered,
    as_sessions,
    as_tensor,
    commonest_categories,
    item_categories,
    number,
    session_lengths,
)
from lightning_sbr.data.split import Split, Step
from lightning_sbr.errors import UserError

MIN_ITEM_CLICKS = 5


@dataclass(frozen=True)
class Protocol:
    test_span: timedelta
    max_length: int | None = None  # longer sessions are dropped, not shortened
    last_session: int | None = None  # reading stops at the first row with a higher number
    fraction: int = 1  # train on the latest 1 / fraction of the examples


def preprocess(
    clicks: pl.DataFrame, protocol: Protocol, listed: pl.DataFrame | None = None
) -> Split:
    """Split `clicks`, which are in file order.

    Their columns are `session`, `item` and `time`, and perhaps `order` (within the session) and
    `category`. Categories may instead come per `item`, in `listed`.
    """
    log = Filtered(clicks)
    del clicks  # 33 million rows should not stay in memory twice
    if protocol.last_session:
        beyond = pl.col("session") > protocol.last_session
        log.keep(f"rows from the first session beyond {protocol.last_session:,}", ~beyond.cum_max())
    log.clicks = _in_time_order(log.clicks)
    length = pl.len().over("session")
    log.keep("sessions of one click", length > 1)
    counts = log.clicks["item"].value_counts()
    common = counts.filter(pl.col("count") >= MIN_ITEM_CLICKS)["item"]
    log.keep(f"items with under {MIN_ITEM_CLICKS} clicks", pl.col("item").is_in(common.implode()))
    log.keep("sessions now under two clicks", length > 1)
    if protocol.max_length:
        log.keep(f"sessions over {protocol.max_length} clicks", length <= protocol.max_length)

    if log.clicks.is_empty():
        raise UserError(f"No session has two clicks on items with {MIN_ITEM_CLICKS} clicks in all.")

    boundary = log.clicks.select(pl.col("time").max() - protocol.test_span).item()
    in_training = pl.col("time") < pl.lit(boundary)
    log.keep("sessions exactly on the boundary", pl.col("time") != pl.lit(boundary))
    ids = log.clicks.select(pl.col("item").filter(in_training).unique(maintain_order=True))["item"]
    if ids.is_empty():
        raise UserError(f"The log covers no more than the test period, {protocol.test_span}.")
    log.keep("test items unknown to training", pl.col("item").is_in(ids.implode()))
    log.keep("test sessions now under two clicks", length > 1)
    if protocol.fraction > 1:
        log.keep(
            f"training before the latest 1/{protocol.fraction}",
            _latest_share(log.clicks, in_training, protocol.fraction),
        )

    numbered = log.clicks.with_columns(pl.col("item").replace_strict(ids, range(len(ids))))
    train, test = numbered.filter(in_training), numbered.filter(~in_training)
    catalogue = Catalogue(ids.cast(pl.String).to_list())
    if "category" in numbered.columns:
        return _with_click_categories(catalogue, train, test, log.steps)
    if listed is not None:
        catalogue = replace(catalogue, categories=item_categories(ids, listed))
    parts = (catalogue.categorise(as_sessions(part)) for part in (train, test))
    return Split(catalogue, next(parts), next(parts), log.steps)


def _in_time_order(clicks: pl.DataFrame) -> pl.DataFrame:
    """Sessions oldest first and numbered so. A session's time is that of its last row."""
    sessions = (
        clicks.lazy()
        .with_row_index("row")
        .group_by("session")
        .agg(pl.col("row").min(), pl.col("time").last())
        .sort("time", "row")
        .select("session", "time")
        .with_row_index("number")
    )
    return (
        clicks.lazy()
        .drop("time")
        .join(sessions, "session", maintain_order="left")
        .drop("session")
        .rename({"number": "session"})
        .sort(["session", *({"order"} & set(clicks.columns))], maintain_order=True)
        .drop("order", strict=False)
        .collect()
    )


def _latest_share(clicks: pl.DataFrame, in_training: pl.Expr, fraction: int) -> pl.Series:
    """Which clicks make up the last examples. A session that is cut keeps its shortest prefixes."""
    lengths = session_lengths(clicks.select("session", "time").filter(in_training))
    later = (lengths - 1).flip(0).cumsum(0).flip(0) - (lengths - 1)  # examples after each session
    examples = (int((lengths - 1).sum()) // fraction - later).clamp(min=0).minimum(lengths - 1)
    kept = torch.where(examples > 0, examples + 1, 0)
    runs = torch.stack([kept, lengths - kept], dim=1).flatten()  # kept, dropped, kept, dropped ...
    mask = torch.tensor([True, False]).repeat(len(lengths)).repeat_interleave(runs)
    return pl.Series(mask.numpy()).extend_constant(True, len(clicks) - len(mask))


def _with_click_categories(
    catalogue: Catalogue, train: pl.DataFrame, test: pl.DataFrame, steps: list[Step]
) -> Split:
    """Clicks keep their own category; the catalogue gets each item's commonest in training."""
    known = train["category"].unique(maintain_order=True)
    commonest = commonest_categories(train)
    categories = torch.full((len(catalogue),), len(known))
    categories[as_tensor(commonest["item"])] = number(commonest["category"], known)
    catalogue = replace(catalogue, categories=categories, category_count=len(known) + 1)
    parts = (
        replace(as_sessions(p), categories=number(p["category"], known)) for p in (train, test)
    )
    return Split(catalogue, next(parts), next(parts), steps)
