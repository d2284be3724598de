"""From features to logits: a trained classifier with its loss, and class names."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.losses import additive_margin, angular_margin, multiplicative_margin, n_pair_loss
from shipsight.nn.precision import full_precision

LossName = Literal["softmax", "n-pair", "am-softmax", "cosface", "arcface", "a-softmax"]


class Margin(NamedTuple):
    apply: Callable[[Tensor, float, int], Tensor]
    size: float
    scale: float


MARGINS = {
    "am-softmax": Margin(additive_margin, 0.5, 30),
    "cosface": Margin(additive_margin, 0.4, 64),
    "arcface": Margin(angular_margin, 0.5, 64),
    "a-softmax": Margin(multiplicative_margin, 4, 30),
}
_PAIR_WIDTH, _PAIR_WEIGHT = 128, 0.5


class Pairing(NamedTuple):
    """How the N-pair loss joins in."""

    warmup: int = 0
    ramp: int = 0
    temperature: float = 0

    def loss(self, embeddings: Tensor, step: int) -> Tensor:
        if self.temperature:
            embeddings = F.normalize(embeddings, dim=1) / self.temperature**0.5
        share = min(1, max(0, (step + 1 - self.warmup) / (1 + self.ramp)))
        return share * _PAIR_WEIGHT * n_pair_loss(embeddings[0::2], embeddings[1::2])


class Head(nn.Module):
    def __init__(
        self,
        width: int,
        classes: int,
        loss: LossName,
        margin: float | None = None,
        scale: float | None = None,
        pairing: Pairing | None = None,
        smoothing: float = 0,
    ) -> None:
        super().__init__()
        self.smoothing = smoothing
        usual, self.pairing = MARGINS.get(loss), pairing or Pairing()
        self.margin = usual and Margin(usual.apply, usual.size if margin is None else margin, scale or usual.scale)
        self.linear = nn.Linear(width, classes, bias=usual is None)
        self.projection = nn.Linear(width, _PAIR_WIDTH) if loss == "n-pair" else None

    def forward(self, vectors: Tensor) -> Tensor:
        """Logits, with no margin and no label."""
        with full_precision(vectors):
            if self.margin is None:
                return self.linear(vectors.float())
            lengths = self.linear.weight.norm(dim=1).clamp(min=1e-12)
            return self.margin.scale * self.linear(F.normalize(vectors.float(), dim=1)) / lengths

    def training_logits(self, vectors: Tensor, labels: Tensor, step: int) -> Tensor:
        logits = self(vectors)
        if self.margin is None:
            return logits
        apply, size, scale = self.margin
        true = logits.gather(1, labels[:, None]) / scale
        return logits.scatter(1, labels[:, None], scale * apply(true, size, step))

    def loss(self, vectors: Tensor, labels: Tensor, step: int) -> Tensor:
        """For N-pair, the batch must alternate anchor and positive."""
        with full_precision(vectors):
            loss = F.cross_entropy(self.training_logits(vectors, labels, step), labels, label_smoothing=self.smoothing)
            if self.projection is not None:
                loss = loss + self.pairing.loss(self.projection(vectors.float()), step)
            return loss


class NameHead(nn.Module):
    """The cosine of a unit embedding with that of each class's name."""

    names: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("names", torch.zeros(classes, width))

    def forward(self, embeddings: Tensor) -> Tensor:
        return embeddings @ self.names.T


class NamePrior(nn.Module):
    """What the class names add to a classifier's logits."""

    weight: Tensor

    def __init__(self, head: NameHead, sharpness: float) -> None:
        super().__init__()
        self.head, self.sharpness = head, sharpness
        self.register_buffer("weight", torch.zeros(()))

    def probabilities(self, embeddings: Tensor) -> Tensor:
        """How likely each class is, going by its name alone."""
        return self.head(self.sharpness * embeddings).softmax(1)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.weight * self.probabilities(embeddings)
