"""Margins on the true class's cosine, the N-pair loss and the hinge loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_EDGE = 1 - 1e-6  # The arccosine's slope is infinite at ±1.
_EMBEDDING_DECAY = 5e-4


def additive_margin(cosine: Tensor, margin: float, step: int) -> Tensor:
    """AM-Softmax, also published as CosFace."""
    return cosine - margin


def angular_margin(cosine: Tensor, margin: float, step: int) -> Tensor:
    """ArcFace. Past π the cosine would rise again, so a straight penalty takes over."""
    angle = cosine.clamp(-_EDGE, _EDGE).acos()
    return torch.where(angle + margin <= math.pi, (angle + margin).cos(), cosine - margin * math.sin(margin))


def multiplicative_margin(cosine: Tensor, margin: float, step: int) -> Tensor:
    """A-Softmax, eased in from the plain cosine as the steps go by."""
    angle = cosine.clamp(-_EDGE, _EDGE).acos()
    turns = (margin * angle / math.pi).floor()
    monotone = (1 - 2 * (turns % 2)) * (margin * angle).cos() - 2 * turns
    easing = max(5.0, 1500 / (1 + 0.1 * step))
    return (easing * cosine + monotone) / (1 + easing)


def n_pair_loss(anchors: Tensor, positives: Tensor) -> Tensor:
    """Row i of each is of class i, and no class repeats. Unnormalised, so their size is penalised."""
    matching = F.cross_entropy(anchors @ positives.T, torch.arange(len(anchors), device=anchors.device))
    return matching + _EMBEDDING_DECAY * (anchors.square().sum(1).mean() + positives.square().sum(1).mean())


def hinge_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """One-versus-rest, with the true class counting as much as all the others."""
    true = F.one_hot(labels, scores.shape[1]).bool()
    lost = F.relu(1 - torch.where(true, scores, -scores).float())
    return torch.where(true, lost, lost / (scores.shape[1] - 1)).sum(1).mean()
