"""The best K items of each row, under the one tie rule: the lower item number comes first."""

import torch
from torch import Tensor

from lightning_sbr.data.ragged import sortable
from lightning_sbr.errors import UserError

BLOCK = 16
UNRANKED = 2**31 - 1  # beyond any K


def top_k(scores: Tensor, k: int) -> Tensor:
    """[batch, min(k, items)] The item numbers in order of falling score.

    The best K items lie in the K blocks of items with the best maxima, and those blocks are found
    in the same way. So one fast pass over the scores leaves few candidates to order. It is fastest
    on scores that lie item by item in memory, as those of `Logits.dense` do.

    >>> top_k(torch.tensor([[0.5, 2.0, 0.5, 1.0]]), 3).tolist()
    [[1, 3, 0]]
    """
    if k < 1:
        raise UserError(f"K must be at least 1, not {k}.")
    batch, items = scores.shape
    blocks = items // BLOCK
    if blocks <= 2 * k:
        return _best(scores, torch.arange(items, device=scores.device).expand(batch, -1), k)
    maxima = scores.T[: blocks * BLOCK].unflatten(0, (blocks, BLOCK)).amax(1).T
    in_blocks = top_k(maxima, k)[:, :, None] * BLOCK + torch.arange(BLOCK, device=scores.device)
    remainder = torch.arange(blocks * BLOCK, items, device=scores.device)
    candidates = torch.cat([in_blocks.flatten(1), remainder.expand(batch, -1)], dim=1)
    return _best(scores.gather(1, candidates), candidates, k)


def ranks_in(best: Tensor, targets: Tensor) -> Tensor:
    """[batch] Each target's place from 1 among its row's `best` items, or else `UNRANKED`.

    >>> ranks_in(torch.tensor([[2, 0]] * 3), torch.tensor([2, 0, 3])).tolist() == [1, 2, UNRANKED]
    True
    """
    found, place = (best == targets[:, None]).max(dim=1)
    return torch.where(found, place + 1, UNRANKED)


def _best(scores: Tensor, numbers: Tensor, k: int) -> Tensor:
    """The `numbers` of the best scores. `topk` orders ties anyhow, so it gets keys without any."""
    scores = scores.float().contiguous()
    if scores.amax().isnan():
        raise UserError(
            "The model gave a NaN score, so nothing can be ranked. If training diverged, lower "
            "--optimizer.lr; otherwise look for a division by zero in the model."
        )
    keys = (sortable(scores) << 32) - numbers
    return numbers.gather(1, keys.topk(min(k, keys.shape[1])).indices)
