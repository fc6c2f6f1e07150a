"""A GRU over ragged prefixes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils.rnn import PackedSequence

from lightning_sbr.data.prefixes import Prefixes


class PrefixGRU(nn.Module):
    """PyTorch's GRU, which reads each prefix from its oldest click and a zero state."""

    def __init__(self, inputs: int, dim: int, *, bias: bool = True) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, dim, bias=bias)

    def forward(self, prefixes: Prefixes, clicks: Tensor) -> Tensor:
        """[clicks, inputs] -> [clicks, dim] The state after each click."""
        sizes, order, slots = prefixes.packing()
        packed = clicks.index_select(0, order)
        if packed.is_cpu:
            w_input, w_state, *biases = self.gru.parameters()
            b_input, b_state = biases or w_input.new_zeros(2, len(w_input))
            inputs = F.linear(packed, w_input, b_input).to(w_state.dtype)
            states = _Recurrence.apply(inputs, w_state, b_state, sizes)
        else:
            states = self.gru(PackedSequence(packed, torch.tensor(sizes)))[0].data
        return states.index_select(0, slots)


class _Recurrence(torch.autograd.Function):
    """The GRU's loop with its derivative written out.

    On the CPU, torch's packed GRU leaves each step to autograd, which fills a gradient the size of
    the whole batch for every one of them. Here the loops hold only what depends on the step before.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        dim = weight.shape[1]
        recurrent = torch.empty_like(inputs)  # [clicks, 3 * dim] reset, update, candidate
        gates, candidates = inputs[:, : 2 * dim].clone(), inputs[:, 2 * dim :].clone()
        states, previous = torch.empty_like(candidates), torch.empty_like(candidates)
        state, transposed = inputs.new_zeros(sizes[0], dim), weight.T.contiguous()
        parts = (recurrent, gates, candidates, previous, states)
        for summed, gate, candidate, before, after in _steps(sizes, *parts):
            torch.addmm(bias, before.copy_(state[: before.shape[0]]), transposed, out=summed)
            reset, update = gate.add_(summed[:, : 2 * dim]).sigmoid_().chunk(2, dim=1)
            candidate.addcmul_(reset, summed[:, 2 * dim :]).tanh_()
            state = torch.lerp(candidate, before, update, out=after)
        ctx.save_for_backward(weight, recurrent[:, 2 * dim :], gates, candidates, previous)
        ctx.sizes = sizes
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, recurrent, gates, candidates, previous = ctx.saved_tensors
        reset, update = gates.chunk(2, dim=1)
        # How each new state moves with the sums that enter its three gates.
        by_candidate = (1 - update) * (1 - candidates.square())
        by_reset = by_candidate * recurrent * reset * (1 - reset)
        by_update = (previous - candidates) * update * (1 - update)
        d_sums = torch.stack([by_reset, by_update, by_candidate * reset], dim=1)  # [clicks, 3, dim]

        d_states = d_states.clone()
        steps = _steps(ctx.sizes, d_states, d_sums, update)
        for step in reversed(range(len(steps))):
            d_state, d_sum, kept = steps[step]
            d_sum *= d_state[:, None]
            if step:
                d_before = steps[step - 1][0][: d_state.shape[0]]
                d_before.addcmul_(d_state, kept).addmm_(d_sum.flatten(1), weight)
        d_weight, d_bias = d_sums.flatten(1).T @ previous, d_sums.sum(0).flatten()
        d_sums[:, 2] = d_states * by_candidate  # the input's share does not pass the reset gate
        return d_sums.flatten(1), d_weight, d_bias, None


def _steps(sizes: list[int], *packed: Tensor) -> list[tuple[Tensor, ...]]:
    """For each step, its rows of every tensor."""
    return list(zip(*(tensor.split(sizes) for tensor in packed), strict=True))
