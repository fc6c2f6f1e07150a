"""Layers that models share."""

from lightning_sbr.nn.contrastive import contrastive_loss
from lightning_sbr.nn.init import init_normal, init_uniform
from lightning_sbr.nn.logits import Bonus, Logits
from lightning_sbr.nn.propagation import EdgeTypeAttention, GatedGNN
from lightning_sbr.nn.readout import (
    AdditiveAttention,
    HybridReadout,
    PositionReadout,
    PriorityReadout,
)
from lightning_sbr.nn.recurrent import PrefixGRU
from lightning_sbr.nn.sparse import SparseMatrix, count_matrix

__all__ = [
    "AdditiveAttention",
    "Bonus",
    "EdgeTypeAttention",
    "GatedGNN",
    "HybridReadout",
    "Logits",
    "PositionReadout",
    "PrefixGRU",
    "PriorityReadout",
    "SparseMatrix",
    "contrastive_loss",
    "count_matrix",
    "init_normal",
    "init_uniform",
]
