"""Item-by-item tables that are fitted by counting."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from lightning_sbr.data.ragged import offsets_of, ranges, sum_by, top_by


class SparseMatrix(nn.Module):
    """A square matrix in compressed rows, held as plain buffers so that checkpoints keep it."""

    offsets: Tensor  # [items + 1]
    columns: Tensor  # [entries]
    values: Tensor  # [entries]

    def __init__(self, items: int) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.zeros(items + 1, dtype=torch.int64))
        self.register_buffer("columns", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("values", torch.zeros(0))

    def fill(
        self, matrix: sparse.sparray, keep: int | None = None, ties: Tensor | None = None
    ) -> None:
        """Take over `matrix`, or the `keep` largest entries of each of its rows.

        Of equal entries the lower column stays, or that with the lower number in `ties`, which
        lists the entries by row and column.
        """
        matrix = sparse.csr_array(matrix)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        lengths = torch.tensor(np.diff(matrix.indptr), dtype=torch.int64)
        columns, values = torch.tensor(matrix.indices).long(), torch.tensor(matrix.data)
        if keep is not None:
            order = torch.arange(len(values)) if ties is None else ties.argsort(stable=True)
            best = order[top_by(values[order], torch.repeat_interleave(lengths)[order], keep)]
            best, lengths = best.sort().values, lengths.clamp(max=keep)
            columns, values = columns[best], values[best]
        device = self.values.device
        self.offsets, self.columns = offsets_of(lengths).to(device), columns.to(device)
        self.values = values.to(self.values)

    def entries(self, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The rows of `items`, ragged: each entry's place in `items`, its column and its value."""
        starts = self.offsets[items]
        entries, places = ranges(starts, self.offsets[items + 1] - starts)
        return places, self.columns[entries], self.values[entries]

    def padded(self, items: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """[..., width] The columns and values of short rows, filled up with values of 0."""
        entries = self.offsets[items][..., None] + torch.arange(width, device=items.device)
        present = entries < self.offsets[items + 1][..., None]
        if not len(self.values):
            return torch.zeros_like(entries), present.to(self.values)
        entries = entries * present
        return self.columns[entries], self.values[entries] * present

    def rows(self, items: Tensor) -> Tensor:
        """[len(items), all items] The rows of `items`, dense."""
        places, columns, values = self.entries(items)
        return dense_scores(places, columns, values, (len(items), len(self.offsets) - 1))

    def symmetric_product(self, table: Tensor) -> Tensor:
        """`self @ table` for a symmetric matrix, whose derivative then needs no transpose."""
        with torch.autocast(table.device.type, enabled=False):
            return _SymmetricProduct.apply(self, table)


class _SymmetricProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, table: Tensor) -> Tensor:
        ctx.matrix = matrix
        # A weighted sum of rows for each row, in a kernel far faster than that of sparse tensors.
        return F.embedding_bag(
            matrix.columns,
            table.detach().contiguous(),
            matrix.offsets,
            mode="sum",
            per_sample_weights=matrix.values,
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, d_product: Tensor) -> tuple[None, Tensor]:
        return None, _SymmetricProduct.apply(ctx.matrix, d_product)


def dense_scores(rows: Tensor, items: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    """[batch, items] The sums of `values` by row and item, laid out as `top_k` likes them."""
    batch, size = shape
    return sum_by(values, items * batch + rows, size * batch).view(size, batch).T


def count_matrix(
    rows: Tensor, columns: Tensor, shape: tuple[int, int], weights: Tensor | None = None
) -> sparse.csr_array:
    """How often each pair of row and column occurs, or the sum of its `weights`.

    >>> count_matrix(torch.tensor([0, 0, 1]), torch.tensor([1, 1, 0]), (2, 2)).toarray().tolist()
    [[0.0, 2.0], [1.0, 0.0]]
    """
    values = np.ones(len(rows)) if weights is None else weights.numpy()
    return sparse.csr_array((values, (rows.numpy(), columns.numpy())), shape=shape)
