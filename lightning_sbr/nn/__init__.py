"""Layers that models share."""

from lightning_sbr.nn.init import init_normal, init_uniform
from lightning_sbr.nn.logits import Bonus, Logits
from lightning_sbr.nn.propagation import GatedGNN
from lightning_sbr.nn.readout import AdditiveAttention, HybridReadout
from lightning_sbr.nn.recurrent import PrefixGRU

__all__ = [
    "AdditiveAttention",
    "Bonus",
    "GatedGNN",
    "HybridReadout",
    "Logits",
    "PrefixGRU",
    "init_normal",
    "init_uniform",
]
