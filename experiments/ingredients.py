"""What each ingredient of RepeatAttn and of Rerank adds, on validation: leave out one at a time."""

import argparse
import tempfile
from collections.abc import Iterator

import torch

from lightning_sbr import Run, train
from lightning_sbr.data import open_data
from lightning_sbr.display import show_table
from lightning_sbr.metrics import RankingMetrics
from lightning_sbr.nn.ranking import UNRANKED, ranks_in, top_k
from lightning_sbr.nn.trees import Lists

METRICS = ("P@20", "MRR@20")
SETTINGS = {
    "nothing": {},
    "the repeat bonus": {"scoring.repeat_bonus": False},
    "cosine scores": {"scoring.cosine": 0.0},
    "dropout": {"scoring.dropout": 0.0},
    "categories": {"scoring.categories": False},
    "the trend": {"scoring.trend": 0.0},
    "label smoothing": {"loss.label_smoothing": 0.0},
    "weight averaging": {"optimizer.average": 0.0},
}
FEATURES = {
    "nothing": (),
    "the candidate in the prefix": (
        "in_prefix",
        "in_prefix_decayed",
        "recency",
        "followed_last_here",
    ),
    "transitions and rules": ("follows_last", "precedes_last", "rules"),
    "Item-KNN and VSTAN": ("similar_to_last", "similar", "votes", "vote_share"),
    "popularity and trends": ("popularity", "lately", "very_lately", "last_seen"),
    "categories": ("last_category", "category_share"),
}


def validated(model: str, data: str, epochs: int, folder: str, **settings) -> Run:
    settings |= {"trainer.max_epochs": epochs, "wandb.mode": "disabled"}
    return train(model, data, out=folder, refit=False, test=False, **settings)


def repeatattn(data: str, epochs: int) -> Iterator[list]:
    for name, settings in SETTINGS.items():
        with tempfile.TemporaryDirectory() as folder:
            scores = validated("repeatattn", data, epochs, folder, **settings).results["validation"]
        yield [name, *(scores[metric] for metric in METRICS)]


def rerank(data: str, epochs: int) -> Iterator[list]:
    """All rows share one first stage, and only the trees are grown again."""
    with tempfile.TemporaryDirectory() as folder:
        model = validated("rerank", data, epochs, folder, **{"model.trees": 1}).load_model()
    opened = open_data(data)
    opened.for_reranker = True
    slices = opened.reranking_slices
    lists = [model.lists(sessions) for sessions in slices]
    names = model.shortlist(model.catalogue.prefixes([[0]])).names

    def scores(logits: torch.Tensor) -> list[float]:
        found = ranks_in(top_k(logits, 20), lists[1].targets)
        missed = torch.full([slices[1].num_examples - len(found)], UNRANKED)  # no candidates
        values = RankingMetrics()(torch.cat([found, missed]))
        return [float(values[metric]) for metric in METRICS]

    for name, left_out in FEATURES.items():
        kept = [place for place, feature in enumerate(names) if feature not in left_out]
        grown, checked = (Lists(part.features[..., kept], *part[1:]) for part in lists)
        model.trees.fit(grown, 300, checked)
        yield [name, *scores(checked.priors + model.trees(checked.features))]
    yield ["the trees", *scores(lists[1].priors)]


def main() -> None:
    parts = {"repeatattn": repeatattn, "rerank": rerank}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=parts)
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    rows = list(parts[options.model](options.data, options.epochs))
    show_table([f"{options.model} on {options.data}, without", *METRICS], rows)


if __name__ == "__main__":
    main()
