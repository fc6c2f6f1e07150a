"""Clicks as a polars frame, with a row per click and each `session` in one run of rows."""

from dataclasses import replace

import polars as pl
import torch
from torch import Tensor

from lightning_sbr.data.ragged import sum_by
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Step

STARTS = pl.col("session").ne_missing(pl.col("session").shift())  # each session's first row


class Filtered:
    """Clicks, with a record of what each filter took from them."""

    def __init__(self, clicks: pl.DataFrame, steps: list[Step] | None = None) -> None:
        self.clicks, self.steps = clicks, steps or []

    def keep(self, dropped: str, condition: pl.Expr | pl.Series) -> None:
        before, self.clicks = self.clicks, self.clicks.filter(condition)
        clicks = len(before) - len(self.clicks)
        sessions = clicks and before["session"].n_unique() - self.clicks["session"].n_unique()
        self.steps.append(Step(dropped, clicks, sessions))


def as_sessions(clicks: pl.DataFrame) -> Sessions:
    """From numbered items. A column `target` says which clicks are examples, if not all are."""
    sessions = Sessions.from_lengths(as_tensor(clicks["item"]), session_lengths(clicks))
    if "target" not in clicks.columns:
        return sessions
    context = sum_by(as_tensor(~clicks["target"]), sessions.rows, len(sessions))
    return replace(sessions, context=context.clamp(min=1))


def session_lengths(clicks: pl.DataFrame) -> Tensor:
    return as_tensor(clicks["session"].rle().struct.field("len"))


def number(labels: pl.Series, known: pl.Series) -> Tensor:
    """Number the `known` labels by first appearance. All others share the next number."""
    known = known.unique(maintain_order=True)
    numbers = pl.int_range(len(known), eager=True)
    return as_tensor(labels.replace_strict(known, numbers, default=len(known)))


def commonest_categories(clicks: pl.DataFrame) -> pl.DataFrame:
    """Each `item` with its commonest `category`; of equally common ones, the first."""
    counts = clicks.drop_nulls("category").group_by("item", "category", maintain_order=True).len()
    ranked = counts.sort("len", descending=True, maintain_order=True)
    return ranked.unique("item", keep="first").drop("len")


def item_categories(ids: pl.Series, listed: pl.DataFrame) -> Tensor:
    """[items] From each `item`'s first listed `category`. Those without one share a number."""
    listed = listed.drop_nulls().unique("item", keep="first")
    labels = ids.to_frame("item").join(listed, "item", "left", maintain_order="left")["category"]
    return number(labels, labels.drop_nulls())


def as_tensor(column: pl.Series) -> Tensor:
    return torch.from_numpy(column.cast(pl.Int64).to_numpy(writable=True))
