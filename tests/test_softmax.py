import pytest
import torch
import torch.nn.functional as F

from lightning_sbr.nn import Bonus, Logits, softmax
from lightning_sbr.nn.softmax import CrossEntropy

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def problem(batch, items, *, extras, dtype=torch.float64, device="cpu"):
    def leaf(*shape):
        return torch.randn(*shape, dtype=dtype, device=device, requires_grad=True)

    def below(limit, count):
        return torch.randint(limit, (count,), device=device)

    logits = Logits(leaf(batch, 8), leaf(items, 8))
    if extras:  # 40 additions among so few cells include repeated ones
        logits = logits._replace(
            bias=leaf(items), bonus=Bonus(below(batch, 40), below(items, 40), leaf(40))
        )
    return logits, below(items, batch)


def leaves(logits):
    return [*logits[:2], *([logits.bias, logits.bonus.values] if logits.bonus else [])]


def plain_loss(logits, targets, smoothing=0.0):
    scores = logits.vectors @ logits.table.T
    if logits.bonus:
        scores = scores + logits.bias
        for row, item, value in zip(*logits.bonus, strict=True):
            scores[row, item] += value
    torch.testing.assert_close(logits.dense(), scores)
    return F.cross_entropy(scores, targets, label_smoothing=smoothing)


def with_gradients(loss, logits):
    return [loss, *torch.autograd.grad(3 * loss, leaves(logits))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("batch", "items"), [(1, 1), (7, 5), (10, 64), (13, 301)])
@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("smoothing", [0.0, 0.3])
@pytest.mark.parametrize("max_scores", [softmax.MAX_SCORES, 1000, 1])
def test_loss_and_gradients_match_plain_cross_entropy(
    monkeypatch, device, batch, items, extras, smoothing, max_scores
):
    monkeypatch.setattr(softmax, "MAX_SCORES", max_scores)
    logits, targets = problem(batch, items, extras=extras, device=device)
    fused = CrossEntropy(smoothing, torch.float64)(logits, targets)
    expected = with_gradients(plain_loss(logits, targets, smoothing), logits)
    torch.testing.assert_close(with_gradients(fused, logits), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("smoothing", [0.0, 0.3])
def test_lower_precision_is_close_and_keeps_float32_gradients(device, dtype, error, smoothing):
    logits, targets = problem(50, 3000, extras=True, dtype=torch.float32, device=device)
    fused = with_gradients(CrossEntropy(smoothing, dtype)(logits, targets), logits)
    plain = with_gradients(plain_loss(logits, targets, smoothing), logits)
    for actual, expected in zip(fused, plain, strict=True):
        assert actual.dtype == torch.float32
        assert (actual - expected).norm() <= error * expected.norm()


def test_extreme_scores_give_a_finite_loss():
    logits = Logits(torch.tensor([[1e4], [-1e4]]), torch.tensor([[1.0], [2.0]]))
    loss = CrossEntropy(dtype=torch.float32)(logits, torch.tensor([0, 0]))
    assert loss.item() == pytest.approx(5000, rel=1e-5)


@pytest.mark.parametrize("offset", [-500.0, -60.0, -30.0, 30.0, 60.0, 500.0])
def test_scores_far_from_zero_have_the_same_gradients(offset):
    logits, targets = problem(9, 70, extras=True, dtype=torch.float32)
    moved = logits._replace(bias=logits.bias + offset)
    actual, expected = (CrossEntropy(dtype=torch.float32)(x, targets) for x in (moved, logits))
    torch.testing.assert_close(
        with_gradients(actual, logits), with_gradients(expected, logits), atol=1e-3, rtol=1e-3
    )


def test_many_rows_have_the_scores_of_a_plain_product():
    logits, _ = problem(40, 3000, extras=False, dtype=torch.float32)
    torch.testing.assert_close(logits.dense(), logits.vectors @ logits.table.T)
    torch.testing.assert_close(logits.mean(), logits.dense().mean())


def test_the_reused_buffer_does_not_mix_two_pending_losses():
    criterion = CrossEntropy(dtype=torch.float64)
    problems = [problem(batch, 70, extras=False) for batch in (9, 4, 12)]
    losses = [criterion(*each) for each in problems]
    for loss, (logits, targets) in zip(losses, problems, strict=True):
        expected = with_gradients(plain_loss(logits, targets), logits)
        torch.testing.assert_close(with_gradients(loss, logits), expected)
