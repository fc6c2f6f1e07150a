"""Whether one model's lead over another is more than the luck of the test sessions."""

import numpy as np
from scipy.special import stdtr

RESAMPLES = 500
CELLS_AT_A_TIME = 4_000_000


def paired_p_values(differences: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """[comparisons] Two-sided, for the mean difference per example.

    A session's examples are alike, so whole sessions are resampled. That gives the standard error,
    and the t distribution the tail, which a count of resamples could not resolve.

    Args:
        differences: [sessions, comparisons] Summed over each session's examples.
        examples: [sessions] How many each has.
    """
    sessions, random, means = len(examples), np.random.default_rng(0), []
    if sessions < 2:
        return np.ones(differences.shape[1])
    step = max(CELLS_AT_A_TIME // sessions, 1)
    for first in range(0, RESAMPLES, step):
        draws = random.integers(sessions, size=(min(step, RESAMPLES - first), sessions))
        counts = np.array([np.bincount(draw, minlength=sessions) for draw in draws], dtype=float)
        means.append(counts @ differences / (counts @ examples)[:, None])
    errors = np.concatenate(means).std(0, ddof=1) * np.sqrt(sessions / (sessions - 1))
    leads = np.abs(differences.sum(0)) / examples.sum()
    return np.asarray(2 * stdtr(sessions - 1, -leads / np.maximum(errors, 1e-9)))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction, which bounds the chance of any false finding among them.

    >>> holm(np.array([0.04, 0.01, 0.03])).round(2).tolist()
    [0.06, 0.03, 0.06]
    """
    order, corrected = p_values.argsort(), np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)
