from contextlib import AbstractContextManager
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from lightning_sbr.data import Catalogue, Prefixes, SessionData, Sessions
from lightning_sbr.data.batches import Batch, Batches
from lightning_sbr.errors import UserError
from lightning_sbr.models.base import Model
from lightning_sbr.models.evidence import Evidence
from lightning_sbr.models.neural import NeuralModel
from lightning_sbr.models.repeatattn import RepeatAttn
from lightning_sbr.nn.cosine import unit
from lightning_sbr.nn.ranking import top_k
from lightning_sbr.nn.trees import Lists, Trees
from lightning_sbr.settings import Between, Positive, Range

MAX_EXAMPLES = 200_000  # for the trees; the latest are kept


class Shortlist(NamedTuple):
    scores: Tensor  # [batch, items] the first stage's
    candidates: Tensor  # [batch, candidates]
    priors: Tensor  # [batch, candidates]
    features: Tensor  # [batch, candidates, features]
    names: list[str]  # of the features


class Rerank(Model):
    """Rerank: boosted trees reorder the best items of any first stage, by counts and trends.

    Args:
        first: The first stage; by default RepeatAttn.
        candidates: How many of its best items are reordered. The others follow in its order.
        trees: The most trees to grow. Validation picks the number.
        leaves: Of each tree.
        rate: Each tree's step.
    """

    search_space: ClassVar = {
        "model.candidates": [50, 100, 200],
        "model.leaves": [15, 31, 63, 127],
        "model.rate": Between(0.05, 0.3),
    }

    def __init__(
        self,
        catalogue: Catalogue,
        first: Model | None = None,
        candidates: Annotated[int, Range(2, 1001, "from 2 to 1,000")] = 100,
        trees: Positive = 300,
        leaves: Annotated[int, Range(2, 4097, "from 2 to 4,096")] = 31,
        rate: Annotated[float, Range(1e-3, 1, "at least 0.001 and below 1")] = 0.15,
    ) -> None:
        super().__init__(catalogue)
        self.first = RepeatAttn(catalogue) if first is None else first
        self.candidates, self.max_trees = candidates, trees
        self.evidence, self.trees = Evidence(catalogue), Trees(leaves, rate)
        self.learns_transitions = self.first.learns_transitions

    @property
    def first_stage(self) -> Model:
        return self.first

    def fit_tables(self, train: Sessions) -> None:
        self.first.prepare(train)
        self.count(train)

    def count(self, train: Sessions) -> None:
        """Fit the second stage's counts, on the sessions that the first has been fitted on."""
        self.popularity = self.first.popularity
        self.evidence.count(train)

    def shortlist(self, prefixes: Prefixes) -> Shortlist:
        scores = self.first.score(prefixes)
        candidates = top_k(scores, self.candidates)
        best = scores.gather(1, candidates).float()
        ranks = torch.arange(1.0, best.shape[1] + 1, device=best.device).expand_as(best)
        features = {"log_share": best.log_softmax(1), "gap": best[:, :1] - best, "rank": ranks}
        features |= {"score": best, **self.evidence(prefixes, candidates)}
        priors = -ranks.log()  # counts are no logits
        if isinstance(self.first, NeuralModel):
            priors, table = features["log_share"], self.first.table
            last = unit(table[prefixes.last(prefixes.items)])
            features["cosine_to_last"] = (unit(table[candidates]) * last[:, None]).sum(2)
        stacked = torch.stack([part.float().expand_as(best) for part in features.values()], dim=2)
        return Shortlist(scores, candidates, priors, stacked, list(features))

    def score(self, prefixes: Prefixes) -> Tensor:
        with self.frozen():
            scores, candidates, priors, features, _ = self.shortlist(prefixes)
        shares = (priors + self.trees(features)).log_softmax(1)
        # Candidates score their log-probability, and all other items less than any of them.
        room = shares.amin(1, keepdim=True) - 1 - scores.gather(1, candidates[:, -1:])
        return scores.float().add_(room).scatter_(1, candidates, shares)

    @torch.no_grad()
    def lists(self, sessions: Sessions) -> Lists:
        """The trees' examples, from sessions that neither the first stage nor the counts saw."""
        parts, size = [], self.catalogue.ranking_batch
        with self.eval().frozen():
            for prefixes, targets, *_ in Batches(sessions.latest(MAX_EXAMPLES)[1], size):
                _, candidates, priors, features, _ = self.shortlist(prefixes.to(self.device))
                found, places = (candidates.cpu() == targets[:, None]).max(1)
                parts.append([part.cpu()[found] for part in (features, priors, places)])
        return Lists(*map(torch.cat, zip(*parts, strict=True)))

    def frozen(self) -> AbstractContextManager[None]:
        return self.first.frozen()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.first.on_save_checkpoint(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.first.on_load_checkpoint(checkpoint)

    # Under a plain `Trainer`: train the first stage, then the trees on the validation sessions.

    def configure_optimizers(self) -> torch.optim.Optimizer | None:
        if isinstance(self.first, NeuralModel) and self.first.items.row_sparse:
            raise UserError("A first stage with a sampled loss needs `lightning_sbr.train`.")
        return self.first.configure_optimizers()

    def training_step(self, batch: Batch) -> Tensor | None:
        return self.first.training_step(batch)

    def on_fit_end(self) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if not (isinstance(data, SessionData) and data.validate):
            raise UserError("Rerank's trees learn from held-out sessions: keep `validate=True`.")
        lists, checked = map(self.lists, data.reranking_slices)
        self.trees.fit(lists, self.max_trees, checked)
