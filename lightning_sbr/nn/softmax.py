"""Cross-entropy over the whole catalogue, which is where training spends most of its time."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from lightning_sbr.nn.logits import Bonus, Logits

LOG2_E = math.log2(math.e)
MAX_SCORES = 1 << 27  # a larger batch x catalogue is worked through in slices of rows
FOLDS = 64  # torch reduces a few long rows three times as fast as many short ones


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is ten times slower."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class CrossEntropy(nn.Module):
    """`F.cross_entropy(logits.dense(), targets)`, computed with its gradients in one reused buffer.

    Args:
        label_smoothing: The share of each target that is spread evenly over the catalogue.
        dtype: The type of the three large products; by default the fastest one. Weights and
            their gradients keep their own type.
    """

    def __init__(self, label_smoothing: float = 0.0, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.label_smoothing, self.dtype = label_smoothing, dtype
        self._scratch = torch.empty(0)  # no registered buffer: it is neither saved nor synchronised

    def forward(self, logits: Logits, targets: Tensor) -> Tensor:
        vectors, table, bias, bonus, _ = logits
        dtype = self.dtype or fastest_dtype(table.device)
        height = _padded(len(table))
        size = height * min(len(vectors), max(MAX_SCORES // height, 1))
        scratch = self._scratch
        if len(scratch) < size or (scratch.dtype, scratch.device) != (dtype, table.device):
            self._scratch = table.new_empty(size, dtype=dtype)
        # Autograd follows only tensors that are arguments of their own.
        values = None if bonus is None else bonus.values
        with torch.autocast(table.device.type, enabled=False):
            loss: Tensor = _Fused.apply(
                vectors, table, bias, values, bonus, targets, self.label_smoothing, self._scratch
            )
        return loss


def _padded(items: int) -> int:
    return math.ceil(items / FOLDS) * FOLDS


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        vectors: Tensor,
        table: Tensor,
        bias: Tensor | None,
        values: Tensor | None,
        bonus: Bonus | None,
        targets: Tensor,
        smoothing: float,
        scratch: Tensor,
    ) -> Tensor:
        batch, items, dtype = len(vectors), len(table), scratch.dtype
        low_table = table.to(dtype)
        # Scores are kept in base 2, because exp2 costs half of what exp does.
        bias2 = None if bias is None else bias * LOG2_E
        loss = table.new_zeros(())
        d_vectors, d_table = torch.empty_like(vectors), None
        d_bias = None if bias is None else torch.zeros_like(bias)
        d_values = None if values is None else torch.zeros_like(values)

        height = _padded(items)
        step = len(scratch) // height
        for first in range(0, batch, step):
            rows = slice(first, first + step)
            part, size = vectors[rows], len(vectors[rows])
            hits = (targets[rows], torch.arange(size, device=table.device))
            bonus2 = None
            if bonus is not None:
                inside = (bonus.rows >= first) & (bonus.rows < first + step)
                local_rows = (bonus.rows - first).clamp(0, size - 1)
                bonus2 = Bonus(local_rows, bonus.items, bonus.values * inside * LOG2_E)
            factors = Logits((part * LOG2_E).to(dtype), low_table, bias2, bonus2)
            padded = scratch[: height * size].view(height, size)
            padded[items:] = -math.inf
            scores, folded = factors.by_item(out=padded[:items]), padded.view(FOLDS, -1, size)

            scores -= folded.amax(0).amax(0)
            wanted = scores[hits].to(loss.dtype)
            if smoothing:
                wanted = wanted.lerp(scores.mean(0).to(loss.dtype), smoothing)
            totals = folded.exp2_().sum(0).sum(0, dtype=loss.dtype)  # [size]
            loss += (totals.log2() - wanted).sum() / (LOG2_E * batch)

            # `scores * scale` is to be the gradient, softmax minus target. The scale goes onto
            # the small factor of each product, which saves a pass over the large one.
            scale = 1 / (totals * batch)
            scores[hits] -= (totals * (1 - smoothing)).to(dtype)
            if smoothing:
                scores -= (totals * (smoothing / items)).to(dtype)
            d_vectors[rows] = torch.mm(scores.T, low_table) * scale[:, None]
            d_part = torch.mm(scores, (part * scale[:, None]).to(dtype)).to(table.dtype)
            d_table = d_part if d_table is None else d_table.add_(d_part)
            if d_bias is not None:
                d_bias += scores.mv(scale.to(dtype))
            if d_values is not None and bonus2 is not None:
                d_values += scores[bonus2.items, bonus2.rows] * scale[bonus2.rows] * inside

        ctx.gradients = [d_vectors, d_table, d_bias, d_values]
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        # With no reference left here, autograd takes the table's gradient over without a copy.
        gradients = vars(ctx).pop("gradients")
        if not (d_loss.is_cpu and d_loss == 1):
            gradients = [None if part is None else part.mul_(d_loss) for part in gradients]
        return *gradients, None, None, None, None
