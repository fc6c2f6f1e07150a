"""Optimiser steps that visit only the rows of a table that the batch has read."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn, optim

from lightning_sbr.data.ragged import sum_by


@contextmanager
def touched_rows(weight: nn.Parameter, optimizer: optim.Optimizer) -> Iterator[None]:
    """Within the block, `weight`, its gradient and its optimiser state are just those rows.

    So every optimiser, its weight decay and gradient clipping work on them unchanged. Under DDP
    the rows of all processes are gathered here, as NCCL cannot reduce sparse gradients.
    """
    assert weight.grad is not None
    gradient = weight.grad if weight.grad.is_sparse else weight.grad.to_sparse(1)
    rows, values = gradient._indices()[0], gradient._values()
    if distributed.is_available() and distributed.is_initialized():
        rows, values = _from_all(rows), _from_all(values) / distributed.get_world_size()
    rows, places = rows.unique(return_inverse=True)

    whole, state = weight.data, optimizer.state[weight]
    whole_state = {name: value for name, value in state.items() if value.shape == whole.shape}
    weight.grad, weight.data = None, whole.index_select(0, rows)
    weight.grad = sum_by(values, places, len(rows))
    state.update({name: value.index_select(0, rows) for name, value in whole_state.items()})
    try:
        yield
    finally:
        for name, value in state.items():
            if value.shape == weight.shape:
                kept = whole_state[name] if name in whole_state else torch.zeros_like(whole)
                state[name] = kept.index_copy_(0, rows, value)
        weight.grad, weight.data = None, whole.index_copy_(0, rows, weight.data)


def _from_all(part: Tensor) -> Tensor:
    """Every process's tensor, end to end. Their lengths differ, which `all_gather` cannot take."""
    lengths = torch.zeros(distributed.get_world_size(), dtype=torch.int64, device=part.device)
    lengths[distributed.get_rank()] = len(part)
    distributed.all_reduce(lengths)
    padded = part.new_zeros(int(lengths.max()), *part.shape[1:])
    padded[: len(part)] = part
    parts = [torch.empty_like(padded) for _ in lengths]
    distributed.all_gather(parts, padded)
    return torch.cat([each[:length] for each, length in zip(parts, lengths.tolist(), strict=True)])
