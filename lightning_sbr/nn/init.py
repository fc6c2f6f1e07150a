"""The ways in which the papers draw their first weights."""

from torch import nn


def init_uniform(module: nn.Module, bound: float) -> None:
    """Draw every parameter, biases too, from U(-bound, bound)."""
    for parameter in module.parameters():
        nn.init.uniform_(parameter, -bound, bound)


def init_normal(module: nn.Module, std: float) -> None:
    """Draw every parameter, biases too, from N(0, std²)."""
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=std)
