"""A learned bonus for the items that a prefix has clicked already."""

import torch
from torch import nn

from lightning_sbr.data.prefixes import Prefixes
from lightning_sbr.data.ragged import sum_by
from lightning_sbr.nn.cosine import unit
from lightning_sbr.nn.init import init_normal
from lightning_sbr.nn.logits import Bonus, Logits

HIDDEN = 32
COUNTED = 32  # greater ages and counts share one vector, as training may never show them


class RepeatBonus(nn.Module):
    """An MLP over when and how often an item was clicked, the prefix's shape and the item's fit."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.ages = nn.Embedding(COUNTED, HIDDEN)
        self.lengths = nn.Embedding(COUNTED, HIDDEN)
        self.repeats = nn.Embedding(COUNTED, HIDDEN)
        init_normal(self, 0.1)
        self.item = nn.Linear(dim + 1, HIDDEN)
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, prefixes: Prefixes, logits: Logits) -> Bonus:
        graph, top = prefixes.graph, COUNTED - 1
        items = logits.rows(graph.labels)  # [nodes, dim]
        fit = (items * unit(logits.vectors).index_select(0, graph.rows)).sum(1)
        repeats = prefixes.lengths - prefixes.distinct
        shape = self.lengths(prefixes.lengths.clamp(max=top)) + self.repeats(repeats.clamp(max=top))
        hidden = (
            sum_by(self.ages(prefixes.ages.clamp(max=top)), graph.clicks, len(items))
            + shape.index_select(0, graph.rows)
            + self.item(torch.cat([items, fit[:, None]], dim=1))
        )
        return Bonus(graph.rows, graph.labels, self.output(hidden.relu())[:, 0])
