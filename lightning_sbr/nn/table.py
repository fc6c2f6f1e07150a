"""The item table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ItemTable(nn.Module):
    """A vector per item, which the encoder looks up and the output layer multiplies whole."""

    def __init__(self, items: int, dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(items, dim) * dim**-0.5)
        self._for_lookups: Tensor | None = None

    def forward(self, items: Tensor) -> Tensor:
        if self._for_lookups is None:
            return F.embedding(items, self.weight)
        return F.embedding(items, self._for_lookups, sparse=True)

    @contextmanager
    def sharing_gradient(self) -> Iterator[Tensor]:
        """Yield `weight` for the loss, whose gradient then takes in the block's look-ups in place.

        Autograd alone would fill and add a second whole table per look-up, a tenth of a step.
        """
        whole, self._for_lookups = _Fork.apply(self.weight)
        try:
            yield whole
        finally:
            self._for_lookups = None


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor) -> tuple[Tensor, Tensor]:
        return weight.view_as(weight), weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, d_whole: Tensor, d_rows: Tensor) -> Tensor:
        return d_whole.add_(d_rows)
