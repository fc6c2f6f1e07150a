"""The best K items of each row, under the one tie rule: the lower item number comes first."""

import torch
from torch import Tensor

from lightning_sbr.errors import UserError

BLOCK = 32


def top_k(scores: Tensor, k: int) -> Tensor:
    """[batch, min(k, items)] The item numbers in order of falling score.

    The best K items lie in the K blocks of items with the best maxima, so one fast pass over the
    scores leaves few candidates to order.

    >>> top_k(torch.tensor([[0.5, 2.0, 0.5, 1.0]]), 3).tolist()
    [[1, 3, 0]]
    """
    if k < 1:
        raise UserError(f"K must be at least 1, not {k}.")
    batch, items = scores.shape
    blocks = items // BLOCK
    numbers = torch.arange(items, device=scores.device)
    if blocks <= k:
        return _best(scores, numbers.expand(batch, -1), k)
    maxima = scores.T[: blocks * BLOCK].unflatten(0, (blocks, BLOCK)).amax(1).T
    best_blocks = _best(maxima, numbers[:blocks].expand(batch, -1), k)
    in_blocks = (best_blocks[:, :, None] * BLOCK + numbers[:BLOCK]).flatten(1)
    candidates = torch.cat([in_blocks, numbers[blocks * BLOCK :].expand(batch, -1)], dim=1)
    return _best(scores.gather(1, candidates), candidates, k)


def target_ranks(scores: Tensor, targets: Tensor, k: int) -> Tensor:
    """[batch] Each target's rank from 1, or `k + 1` for any rank beyond `k`.

    >>> target_ranks(torch.tensor([[1.0, 1.0, 3.0, 0.0]] * 3), torch.tensor([2, 0, 3]), 2).tolist()
    [1, 2, 3]
    """
    found, place = (top_k(scores, k) == targets[:, None]).max(dim=1)
    return torch.where(found, place + 1, k + 1)


def _best(scores: Tensor, numbers: Tensor, k: int) -> Tensor:
    """The `numbers` of the best scores. `topk` orders ties anyhow, so it gets keys without any."""
    scores = scores.float().contiguous()
    if scores.isnan().any():
        raise UserError(
            "The model gave a NaN score, so nothing can be ranked. If training diverged, lower "
            "--optimizer.lr; otherwise look for a division by zero in the model."
        )
    # A float is a sign and a magnitude whose bits sort as an integer's do.
    magnitudes = scores.abs().view(torch.int32)
    keys = (torch.where(scores < 0, -magnitudes, magnitudes).long() << 32) - numbers
    return numbers.gather(1, keys.topk(min(k, keys.shape[1])).indices)
