"""Boosted trees that correct a softmax over each example's candidates."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

if TYPE_CHECKING:
    from lightgbm import Booster

PATIENCE = 20  # trees without a gain
ROWS_PER_THREAD = 250_000


class Lists(NamedTuple):
    features: Tensor  # [examples, candidates, features]
    priors: Tensor  # [examples, candidates] the logits that the trees add to
    targets: Tensor  # [examples] the right candidate

    def plus(self, other: "Lists") -> "Lists":
        return Lists(*map(torch.cat, zip(self, other, strict=True)))

    def loss(self, logits: np.ndarray) -> float:
        return float(F.cross_entropy(torch.from_numpy(logits).view_as(self.priors), self.targets))

    def slopes(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's first and second derivative by each logit."""
        shares = torch.from_numpy(logits).float().view_as(self.priors).softmax(1)
        second = (shares * (1 - shares)).flatten()
        shares[torch.arange(len(shares)), self.targets] -= 1
        return shares.flatten().numpy(), second.numpy()


class Trees(nn.Module):
    """LightGBM's model, kept as the bytes of its text so that a checkpoint holds only tensors."""

    text: Tensor

    def __init__(self, leaves: int, rate: float) -> None:
        super().__init__()
        self.leaves, self.rate = leaves, rate
        self.register_buffer("text", torch.zeros(0, dtype=torch.uint8))
        self._parsed: tuple[Tensor, Booster] | None = None

    def fit(self, lists: Lists, trees: int, check: Lists | None = None) -> int:
        """Grow up to `trees`, or as many as help on `check`, and return their number."""
        import lightgbm  # noqa: PLC0415  (it takes a second, and few runs need it)

        if not (trees and len(lists.targets) and (check is None or len(check.targets))):
            return 0  # no target was among the candidates

        def dataset(part: Lists, **more: Any) -> lightgbm.Dataset:
            rows, priors = part.features.flatten(0, 1).numpy(), part.priors.flatten().numpy()
            return lightgbm.Dataset(rows, init_score=priors, **more)

        settings = {
            "objective": lambda logits, _: lists.slopes(logits),
            "num_leaves": self.leaves,
            "learning_rate": self.rate,
            "lambda_l2": 10.0,
            "min_sum_hessian_in_leaf": 5.0,
            "feature_fraction": 0.7,
            "feature_pre_filter": False,  # it would refuse a set too small to split
            "max_bin": 63,
            "metric": "None",
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": _threads(lists.priors.numel()),
            "verbosity": -1,
        }
        train, stopping = dataset(lists), dict[str, Any]()
        if check is not None:
            stopping = {
                "valid_sets": [dataset(check, reference=train)],
                "feval": lambda logits, _: ("loss", check.loss(logits), False),
                "callbacks": [lightgbm.early_stopping(PATIENCE, verbose=False)],
            }
        booster = lightgbm.train(settings, train, trees, **stopping)
        text = bytearray(booster.model_to_string().encode())
        self.text = torch.frombuffer(text, dtype=torch.uint8).to(self.text.device)
        return booster.best_iteration or booster.num_trees()

    def forward(self, features: Tensor) -> Tensor:
        """[..., features] -> [...] The correction, which is 0 before `fit`."""
        import lightgbm  # noqa: PLC0415

        if not len(self.text):
            return features.new_zeros(features.shape[:-1])
        if self._parsed is None or self._parsed[0] is not self.text:
            text = self.text.cpu().numpy().tobytes().decode()
            self._parsed = self.text, lightgbm.Booster(model_str=text)
        rows = features.flatten(0, -2).cpu().numpy()
        threads = _threads(len(rows) * 100)  # its threads meet once, not at every split
        corrections = self._parsed[1].predict(rows, raw_score=True, num_threads=threads)
        return torch.as_tensor(corrections).view(features.shape[:-1]).to(features)


def _threads(rows: int) -> int:
    """Threads that have little to do mostly wait for each other, for long on a busy machine."""
    return max(1, min(torch.get_num_threads(), rows // ROWS_PER_THREAD))
