"""Cutting a user's clicks into training and test sessions, before anything is counted."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any

import polars as pl

from lightning_sbr.data.catalogue import Catalogue
from lightning_sbr.data.frames import (
    STARTS,
    as_sessions,
    commonest_categories,
    item_categories,
    number,
)
from lightning_sbr.data.logs.reading import Clicks
from lightning_sbr.data.logs.times import DAY, SECOND
from lightning_sbr.data.prefixes import MAX_CLICKS
from lightning_sbr.data.sessions import Sessions
from lightning_sbr.data.split import Split
from lightning_sbr.errors import UserError
from lightning_sbr.settings import NonNegative, Positive, Range, Share

TEST_SHARE, TEST_DAYS, LEAST_TEST_SHARE = 0.1, 7, 0.01
SESSION = pl.col("session")
ROW = pl.int_range(pl.len())
PLACE: pl.Expr = ROW - pl.when(STARTS).then(ROW).forward_fill()  # in its session
MOVED_ON = (PLACE == 0) | (pl.col("item") != pl.col("item").shift())
LENGTH = pl.len().over("session")


@dataclass(kw_only=True)
class Splitter:
    """How a log is filtered and split.

    Args:
        test_share: Test on this latest share of the sessions; 0 trains on everything. By default
            a tenth, or the last seven days if those hold fewer.
        test_days: Test on the sessions that start in this many last days, instead.
        min_item_clicks: Drop items with fewer training clicks.
        min_session_clicks: Drop shorter sessions.
        max_session_clicks: Keep only this many first clicks of a session, such as a robot's.
        merge_repeats: Count successive clicks on one item as one.
    """

    test_share: Share | None = None
    test_days: NonNegative | None = None
    min_item_clicks: Positive = 1
    min_session_clicks: Annotated[int, Range(2, 10**9, "at least 2")] = 2
    max_session_clicks: Annotated[int, Range(2, 10_001, "from 2 to 10,000")] = MAX_CLICKS
    merge_repeats: bool = False

    def tidy(self, log: Clicks) -> None:
        """The filters that look at one session at a time."""
        if "target" in log.clicks.columns:  # examples that come expanded stay as they are
            return
        if self.merge_repeats:
            log.keep("immediate repeats", MOVED_ON)
        cap = self.max_session_clicks
        robots = log.clicks.select(PLACE.eq(cap).sum()).item()
        log.keep(f"clicks after the first {cap:,}, in {robots:,} long sessions", cap > PLACE)
        shortest = self.min_session_clicks
        log.keep(f"sessions under {shortest} clicks", shortest <= LENGTH)

    def split(self, log: Clicks, categories: pl.DataFrame | None, name: str) -> Split:
        facts = describe(log)
        self.tidy(log)
        require_sessions(log, name)
        first_tested = self._first_tested(log.clicks)
        training = first_tested > SESSION
        if "time" in log.clicks.columns:
            times = pl.col("time")
            if (boundary := log.clicks.select(times.filter(~training).first()).item()) is not None:
                late = training & (times > boundary)
                # Times that count from each session's own start say nothing about the future.
                if log.clicks.select(late.sum() * 2 < training.sum()).item():
                    log.keep("training clicks after the test period began", ~late)
            facts["trained_until"] = spell(log.clicks.select(times.filter(training).max()).item())
        if self.min_item_clicks > 1:
            common = training.sum().over("item") >= self.min_item_clicks
            log.keep(f"training items under {self.min_item_clicks} clicks", common | ~training)
        log.keep("training sessions now under 2 clicks", (LENGTH > 1) | ~training)
        if not log.clicks.select(training.any()).item():
            raise UserError(f"{name} leaves no session to train on. {dropped(log)}")

        catalogue = make_catalogue(log.clicks.filter(training), categories)
        unseen = keep_known(log, catalogue, among=~training)
        train, test = (
            numbered(log.clicks.filter(part), catalogue) for part in (training, ~training)
        )
        tested = self.test_share != 0 and self.test_days != 0
        if tested and not test.num_examples:
            raise UserError(
                f"{name} leaves no test example. {dropped(log)} Raise --data.test_share, or set "
                "it to 0 to train without a test."
            )
        return Split(catalogue, train, test, log.steps, facts, unseen, tested)

    def _first_tested(self, clicks: pl.DataFrame) -> int:
        """The number of the first test session."""
        starts = clicks.filter(STARTS)

        def by_share(share: float) -> int:
            return max(round(len(starts) * share), 1) if share else 0

        def by_days(days: float) -> int:
            return int(
                starts.select((pl.col("time").max() - pl.col("time") < days * DAY).sum()).item()
            )

        if self.test_days is not None:
            if self.test_share is not None or "time" not in starts.columns:
                raise UserError("--data.test_days needs a time column, and no --data.test_share.")
            tested = by_days(self.test_days)
        elif self.test_share is not None or "time" not in starts.columns:
            tested = by_share(TEST_SHARE if self.test_share is None else self.test_share)
        else:  # a few stragglers at the end must not be the whole test
            tested = min(by_share(TEST_SHARE), max(by_days(TEST_DAYS), by_share(LEAST_TEST_SHARE)))
        return int(starts["session"][-tested] if tested else starts["session"][-1] + 1)


def describe(log: Clicks) -> dict[str, Any]:
    facts: dict[str, Any] = {"columns": log.columns}
    facts["rows"] = len(log.clicks) + sum(step.clicks for step in log.steps)
    if "time" in log.clicks.columns:
        tied = (pl.col("time").diff() == 0).filter(PLACE > 0).mean()
        facts["tied_times_percent"] = round(100 * (log.clicks.select(tied).item() or 0), 2)
    return facts


def spell(time: Any) -> str:
    return datetime.fromtimestamp((time or 0) // SECOND, UTC).isoformat()


def dropped(log: Clicks) -> str:
    steps = [f"{step.clicks:,} for {step.dropped}" for step in log.steps if step.clicks]
    return f"Rows dropped: {'; '.join(steps) or 'none'}."


def require_sessions(log: Clicks, name: str) -> None:
    if log.clicks.is_empty():
        columns = ", ".join(f"{role}: {column}" for role, column in log.columns.items())
        raise UserError(f"{name} has no session of two clicks. {dropped(log)} Columns: {columns}.")


def make_catalogue(clicks: pl.DataFrame, categories: pl.DataFrame | None) -> Catalogue:
    """The items in order of their first click, with the categories listed or else clicked."""
    ids = clicks["item"].unique(maintain_order=True)
    if categories is not None and not categories["item"].is_in(ids.implode()).any():
        raise UserError(
            f"The file of categories names none of the clicked items, such as {ids[0]!r}."
        )
    if categories is None and "category" in clicks.columns:
        categories = commonest_categories(clicks)
    catalogue = Catalogue(ids.to_list())
    if categories is None or categories.is_empty():
        return catalogue
    return replace(catalogue, categories=item_categories(ids, categories))


def keep_known(log: Clicks, catalogue: Catalogue, among: pl.Expr) -> int:
    """Drop test clicks on unknown items, as a recommender does. Return how many were targets."""
    unknown = among & ~pl.col("item").is_in(pl.Series(catalogue.ids, dtype=pl.String).implode())
    is_target = pl.col("target") if "target" in log.clicks.columns else PLACE > 0
    unseen = int(log.clicks.select((unknown & is_target).sum()).item())
    log.keep("test clicks on items unseen in training", ~unknown)
    log.keep("test sessions now under 2 clicks", (LENGTH > 1) | ~among)
    return unseen


def numbered(clicks: pl.DataFrame, catalogue: Catalogue) -> Sessions:
    items = number(clicks["item"], pl.Series(catalogue.ids, dtype=pl.String))
    return catalogue.categorise(as_sessions(clicks.with_columns(item=items.numpy())))
