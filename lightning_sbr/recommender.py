"""Recommendations from a run folder, in the user's own ids."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import groupby
from os import PathLike
from typing import Any, Self

import polars as pl
import torch
from torch import Tensor

from lightning_sbr.data import ClickLog, Sessions
from lightning_sbr.data.frames import as_tensor, number
from lightning_sbr.data.logs.reading import Reader
from lightning_sbr.data.logs.splitting import MOVED_ON
from lightning_sbr.data.logs.tables import Frame
from lightning_sbr.display import show_reading
from lightning_sbr.errors import UserError
from lightning_sbr.memory import reuse_freed_memory
from lightning_sbr.models import Model
from lightning_sbr.nn.ranking import top_k
from lightning_sbr.runs import Run

Ids = Iterable[str | int]


@dataclass(frozen=True)
class Recommendation:
    items: list[str]  # best first
    scores: list[float]  # comparable within one answer; for a fallback, training clicks
    unknown: list[str]  # the given ids that the model has never seen, and which were ignored
    fallback: bool  # no given id was known, so these are just the most clicked items

    def as_dict(self) -> dict[str, Any]:
        items = [{"item": i, "score": s} for i, s in zip(self.items, self.scores, strict=True)]
        return {"items": items, "unknown": self.unknown, "fallback": self.fallback}


class Recommender:
    """Answers with a trained model, whose weights must not change afterwards."""

    def __init__(self, model: Model, reading: dict[str, Any] | None = None) -> None:
        self.model, self.catalogue, self.reading = model.eval(), model.catalogue, reading or {}
        self.numbers = {item: number for number, item in enumerate(self.catalogue.ids)}
        self._frozen = ExitStack()
        self._frozen.enter_context(model.frozen())
        reuse_freed_memory()

    @classmethod
    def load(
        cls, run: str | PathLike[str], model: str | type[Model] | None = None, device: str = "cpu"
    ) -> Self:
        """Load a run folder. `model` allows the import of a class of your own."""
        opened = Run.open(run)
        stored = opened.config
        reading = {
            field.name: stored.get(f"data.{field.name}", field.default) for field in fields(Reader)
        }
        reading["merge_repeats"] = stored.get("data.merge_repeats", False)
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise UserError("--device is cuda, and torch finds no GPU.")
        return cls(opened.load_model(model).to(device), reading)

    def recommend(
        self, items: Ids, k: int = 20, *, exclude_seen: bool = False, allowed: Ids | None = None
    ) -> Recommendation:
        """The `k` likeliest next items after `items`, which are oldest first.

        Args:
            exclude_seen: Leave out the given items.
            allowed: Choose among these only, such as what is in stock.
        """
        return self._recommend(_texts(items), k, exclude_seen, self._forbidden(allowed))

    def continue_session(
        self, items: Ids, steps: int, *, allowed: Ids | None = None
    ) -> Recommendation:
        """DSETRec's set expansion, with any model: add the best new item, and ask again."""
        if steps < 1:
            raise UserError(f"--steps must be at least 1, not {steps}.")
        given, forbidden = _texts(items), self._forbidden(allowed)
        answer = self._recommend(given, 1, True, forbidden)
        if answer.fallback:
            return self._recommend(given, steps, True, forbidden)
        for _ in range(min(steps, len(self.catalogue)) - 1):
            more = self._recommend(given + answer.items, 1, True, forbidden)
            answer = replace(
                answer, items=answer.items + more.items, scores=answer.scores + more.scores
            )
        return answer

    def recommend_all(
        self,
        source: str | PathLike[str] | Frame,
        k: int = 20,
        *,
        exclude_seen: bool = False,
        allowed: Ids | None = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """Answer each session, or each visitor's latest visit, in a file or a frame.

        It is read as the run's own log was, unless `reading` says otherwise. The result has a row
        per session: its id as `session`, lists of `items`, `scores` and `unknown`, and `fallback`.
        """
        data = ClickLog(source, **self.reading | reading)
        log = data.clicks(targets=False)
        if data.splitter.merge_repeats:
            log.keep("immediate repeats", MOVED_ON)
        log.keep("earlier visits", pl.col("session") == pl.col("session").max().over("owner"))
        show_reading(log.columns, log.steps)
        clicks = log.clicks
        clicks = clicks.with_columns(
            owner=number(clicks["owner"], log.owners).numpy(),
            number=number(clicks["item"], self._ids).numpy(),
        ).sort("owner", maintain_order=True)
        is_known = pl.col("number") < len(self.catalogue)
        known = clicks.filter(is_known)
        lengths = as_tensor(known["owner"]).bincount(minlength=len(log.owners))
        sessions = Sessions.from_lengths(as_tensor(known["number"]), lengths)

        forbidden, size = self._forbidden(allowed), self.catalogue.ranking_batch
        parts = [
            self._best(sessions[first : first + size], k, exclude_seen, forbidden)
            for first in range(0, max(len(sessions), 1), size)
        ]
        best, scores = map(torch.cat, zip(*parts, strict=True))
        unknown = (
            clicks.filter(~is_known)
            .group_by("owner")
            .agg(unknown=pl.col("item").unique(maintain_order=True))
        )
        answers = pl.DataFrame(
            {
                "session": log.owners,
                "items": self._ids.gather(best.flatten().numpy()).reshape(tuple(best.shape)),
                "scores": scores.numpy(),
                "kept": (scores > -torch.inf).sum(1).numpy(),
                "fallback": (lengths == 0).numpy(),
            }
        ).with_row_index("owner")
        return answers.join(unknown, "owner", "left", maintain_order="left").select(
            "session",
            pl.col("items", "scores").arr.to_list().list.head(pl.col("kept")),
            pl.col("unknown").fill_null([]),
            "fallback",
        )

    @cached_property
    def _ids(self) -> pl.Series:
        return pl.Series(self.catalogue.ids, dtype=pl.String)

    def _recommend(
        self, given: list[str], k: int, exclude_seen: bool, forbidden: Tensor | None
    ) -> Recommendation:
        if self.reading.get("merge_repeats"):
            given = [item for item, _ in groupby(given)]
        known = [self.numbers[item] for item in given if item in self.numbers]
        best, scores = self._best(Sessions.from_lists([known]), k, exclude_seen, forbidden)
        values = [score for score in scores[0].tolist() if score > -torch.inf]
        items = [self.catalogue.ids[item] for item in best[0].tolist()[: len(values)]]
        unknown = [item for item in dict.fromkeys(given) if item not in self.numbers]
        return Recommendation(items, values, unknown, fallback=not known)

    def _forbidden(self, allowed: Ids | None) -> Tensor | None:
        if allowed is None:
            return None
        if isinstance(allowed, str | PathLike):
            raise UserError("`allowed` must be a collection of ids, not one text or a path.")
        forbidden = torch.ones(len(self.catalogue), dtype=torch.bool)
        forbidden[[self.numbers[item] for item in _texts(allowed) if item in self.numbers]] = False
        return forbidden.to(self.model.device)

    @torch.inference_mode()
    def _best(
        self, sessions: Sessions, k: int, exclude_seen: bool, forbidden: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """[sessions, k] Item numbers and scores. Those that were filtered out score -inf."""
        model, filled = self.model, sessions.lengths > 0
        starts, stops = sessions.offsets[:-1][filled], sessions.offsets[1:][filled]
        scores = model.popularity.float().expand(len(sessions), -1)
        if len(starts):
            prefixes = self.catalogue.categorise(sessions).prefixes(starts, stops)
            scored = model.score(prefixes.to(model.device)).float()
            scores = (
                scored if filled.all() else scores.index_put((filled.to(model.device),), scored)
            )
        if forbidden is not None:
            scores = scores.masked_fill(forbidden, -torch.inf)
        if exclude_seen:
            seen = sessions.rows.to(model.device), sessions.items.to(model.device)
            scores = scores.index_put(seen, scores.new_tensor(-torch.inf))
        best = top_k(scores, k)
        return best.cpu(), scores.gather(1, best).cpu()


def _texts(ids: Ids) -> list[str]:
    """pandas turns whole numbers into floats as soon as one is missing."""
    listed = [ids] if isinstance(ids, str | int) else ids
    return [str(i).removesuffix(".0") if isinstance(i, float) else str(i) for i in listed]
