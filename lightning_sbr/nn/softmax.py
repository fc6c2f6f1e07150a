"""Cross-entropy over the whole catalogue, which is where training spends most of its time."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from lightning_sbr.nn.logits import Bonus, Logits

LOG2_E = math.log2(math.e)
MAX_SCORES = 1 << 27  # a larger batch x catalogue is worked through in slices of rows
FOLDS = 16  # a sum over the catalogue is faster in this many parts, and rounds less
SAFE_TOTAL = 2.0**60  # sums of exponentials up to this, and down to its inverse, lose nothing
LEFT_OUT = -1e30  # a score whose exponential is 0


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
        share = 1 - self.label_smoothing
        with torch.autocast(table.device.type, enabled=False):
            loss: Tensor = _Fused.apply(
                vectors, table, bias, values, bonus, targets, share, self._scratch
            )
            return loss - self.label_smoothing * logits.mean() if self.label_smoothing else loss


def _padded(items: int) -> int:
    return math.ceil(items / FOLDS) * FOLDS


def _widen(vectors: Tensor) -> Tensor:
    """With a 1 for the table's column of biases, and a 0 for its column of ones."""
    return F.pad(F.pad(vectors, (0, 1), value=1), (0, 1))


def _exponentials(factors: Logits, out: Tensor, *, shift: bool) -> tuple[Tensor, Tensor | float]:
    """Put 2 ** (scores - peak) in `out`. Return its product with the table, and the peaks."""
    peaks: Tensor | float = 0.0
    folded = factors.by_item(out=out).unflatten(0, (FOLDS, -1))
    if shift:
        folded -= (peaks := folded.amax(0).amax(0))
    sums = torch.bmm(factors.table.unflatten(0, (FOLDS, -1)).mT, folded.exp2_())
    return sums.sum(0, dtype=torch.promote_types(out.dtype, torch.float32)).T, peaks


class _Fused(torch.autograd.Function):
    """The mean of each row's log-sum-exp less `share` of its target's score.

    Besides three products, only the exponential passes over the scores. Two more columns of the
    table do the rest: one adds the bias, and one of ones sums the exponentials.
    """

    @staticmethod
    def forward(
        ctx: Any,
        vectors: Tensor,
        table: Tensor,
        bias: Tensor | None,
        values: Tensor | None,
        bonus: Bonus | None,
        targets: Tensor,
        share: float,
        scratch: Tensor,
    ) -> Tensor:
        batch, (items, dim), dtype = len(vectors), table.shape, scratch.dtype
        # Scores are kept in base 2, because exp2 costs half of what exp does.
        wide = scratch.new_empty(_padded(items), dim + 2)
        wide[:items, :dim], wide[items:, :dim] = table, 0
        wide[:items, dim], wide[items:, dim] = 0 if bias is None else bias * LOG2_E, LEFT_OUT
        wide[:, -1] = 1
        loss = table.new_zeros(())
        d_vectors, d_wide = torch.empty_like(vectors), None
        d_values = None if values is None else torch.zeros_like(values)

        step = len(scratch) // len(wide)
        for first in range(0, batch, step):
            rows = slice(first, first + step)
            part, size = vectors[rows], len(vectors[rows])
            hits = (targets[rows], torch.arange(size, device=table.device))
            chosen = table.index_select(0, hits[0])
            wanted = (part * chosen).sum(1) + (0 if bias is None else bias[hits[0]])
            bonus2 = None
            if bonus is not None:
                inside = (bonus.rows >= first) & (bonus.rows < first + step)
                local = (bonus.rows - first).clamp(0, size - 1)
                added = bonus.values.to(wanted.dtype) * inside
                bonus2 = Bonus(local, bonus.items, added * LOG2_E)
                wanted.index_add_(0, local, added * (bonus.items == hits[0][local]))
            factors = Logits(_widen(part * LOG2_E).to(dtype), wide, bonus=bonus2)
            scores = scratch[: len(wide) * size].view(-1, size)

            # Scores seldom need their peak taken off. Only a CPU finds that out without waiting.
            for shift in (not table.is_cpu, True):
                sums, peaks = _exponentials(factors, scores, shift=shift)
                totals = sums[:, -1]
                if shift or ((totals < SAFE_TOTAL) & (totals > 1 / SAFE_TOTAL)).all():
                    break
            loss += ((totals.log2() + peaks) / LOG2_E - share * wanted).sum() / batch

            # `scores * scale` is to be the gradient, softmax minus target. The scale goes onto
            # the small factor of each product, which saves a pass over the large one.
            scale = 1 / (totals * batch)
            d_vectors[rows] = sums[:, :dim] * scale[:, None] - chosen * (share / batch)
            scores[hits] -= (totals * share).to(dtype)
            d_part = torch.mm(scores, (_widen(part) * scale[:, None]).to(dtype))
            d_wide = d_part if d_wide is None else d_wide.to(table.dtype).add_(d_part)
            if d_values is not None and bonus2 is not None:
                d_values += scores[bonus2.items, bonus2.rows] * scale[bonus2.rows] * inside

        assert d_wide is not None
        d_table = d_wide[:items, :dim].to(table.dtype).contiguous()
        d_bias = None if bias is None else d_wide[:items, dim].to(bias.dtype)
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
