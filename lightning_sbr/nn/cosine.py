"""Vectors of length 1, whose products are cosines."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def unit(vectors: Tensor) -> Tensor:
    """`F.normalize` over the last dimension, with a third of its trips through memory.

    >>> unit(torch.tensor([[0.0, 4.0], [0.0, 0.0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    return _Unit.apply(vectors)


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        scales = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_(min=1e-8) ** -1
        units = vectors * scales
        ctx.save_for_backward(units, scales)
        return units

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_units: Tensor) -> Tensor:
        units, scales = ctx.saved_tensors
        products = d_units * units
        along = products.sum(-1, keepdim=True)
        return torch.addcmul(d_units, units, along, value=-1, out=products).mul_(scales)
