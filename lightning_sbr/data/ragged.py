"""Index arithmetic for rows of unequal length that lie end to end in one flat tensor."""

import torch
from torch import Tensor


def offsets_of(lengths: Tensor) -> Tensor:
    """Where each row starts, followed by the total.

    >>> offsets_of(torch.tensor([2, 1, 3])).tolist()
    [0, 2, 3, 6]
    """
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])


def ranges(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Many `range(start, start + length)` end to end, and the row that each number came from.

    >>> [part.tolist() for part in ranges(torch.tensor([7, 3]), torch.tensor([2, 3]))]
    [[7, 8, 3, 4, 5], [0, 0, 1, 1, 1]]
    """
    rows = torch.repeat_interleave(lengths)
    shifts = starts - (lengths.cumsum(0) - lengths)
    return torch.arange(len(rows), device=rows.device) + shifts[rows], rows


def sum_by(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Add up the `values` of each of `count` groups.

    >>> sum_by(torch.tensor([1, 2, 4]), torch.tensor([2, 0, 2]), 3).tolist()
    [2, 0, 5]
    """
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, groups, values)


def max_by(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The largest of each group's `values`."""
    index = groups.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    lowest = -torch.inf if values.is_floating_point() else torch.iinfo(values.dtype).min
    result = values.new_full((count, *values.shape[1:]), lowest)
    return result.scatter_reduce(0, index, values, "amax")


def softmax_by(logits: Tensor, groups: Tensor, count: int) -> Tensor:
    """A softmax within each group."""
    weights = (logits - max_by(logits.detach(), groups, count)[groups]).exp()
    return weights / sum_by(weights, groups, count).index_select(0, groups)


def logsumexp_by(logits: Tensor, groups: Tensor, count: int) -> Tensor:
    """The logarithm of each group's sum of exponentials."""
    highest = max_by(logits.detach(), groups, count)
    return sum_by((logits - highest[groups]).exp(), groups, count).log() + highest


def top_by(values: Tensor, groups: Tensor, k: int) -> Tensor:
    """Where each group's `k` largest float32 values are, by group. Of equal ones, the first.

    >>> top_by(torch.tensor([1.0, 3.0, 1.0, 2.0]), torch.tensor([0, 0, 0, 1]), 2).tolist()
    [1, 0, 3]
    """
    order = ((groups << 32) - sortable(values)).argsort(stable=True)
    sizes = groups.bincount()
    return order[ranges(offsets_of(sizes)[:-1], sizes.clamp(max=k))[0]]


def sortable(values: Tensor) -> Tensor:
    """Integers below 2**31 in size that sort as the float32 `values` do, and faster."""
    bits = values.float().view(torch.int32)  # a sign and a magnitude
    signs = bits >> 31
    return (((bits & 0x7FFFFFFF) ^ signs) - signs).long()
