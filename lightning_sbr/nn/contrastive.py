"""The self-supervised loss of S2-DHCN and Ss-GNN."""

import torch
import torch.nn.functional as F
from torch import Tensor

PAPER_BATCH = 100  # the papers sum over such a batch; a mean times this keeps their weights


def contrastive_loss(sessions: Tensor, views: Tensor) -> Tensor:
    """Each session vector should agree with its other view, and a scrambled one should not."""
    rows, columns = (torch.randperm(size, device=sessions.device) for size in sessions.shape)
    scrambled = sessions.index_select(0, rows).index_select(1, columns)
    agreeing, disagreeing = (sessions * views).sum(1), (scrambled * views).sum(1)
    return -PAPER_BATCH * (F.logsigmoid(agreeing) + F.logsigmoid(-disagreeing)).mean()
