"""The classifier on top of a feature vector, and the loss that trains it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.losses import additive_margin, angular_margin, multiplicative_margin, n_pair_loss
from shipsight.nn.network import full_precision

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


class Head(nn.Module):
    def __init__(
        self, width: int, classes: int, loss: LossName, margin: float | None = None, scale: float | None = None
    ) -> None:
        super().__init__()
        usual = MARGINS.get(loss)
        self.margin = usual and Margin(usual.apply, usual.size if margin is None else margin, scale or usual.scale)
        self.linear = nn.Linear(width, classes, bias=usual is None)
        self.projection = nn.Linear(width, _PAIR_WIDTH) if loss == "n-pair" else None

    def forward(self, vectors: Tensor) -> Tensor:
        """Class scores, with no margin and no label."""
        with full_precision(vectors):
            if self.margin is None:
                return self.linear(vectors.float())
            lengths = self.linear.weight.norm(dim=1).clamp(min=1e-12)
            return self.margin.scale * self.linear(F.normalize(vectors.float(), dim=1)) / lengths

    def training_logits(self, vectors: Tensor, labels: Tensor, step: int) -> Tensor:
        scores = self(vectors)
        if self.margin is None:
            return scores
        apply, size, scale = self.margin
        true = scores.gather(1, labels[:, None]) / scale
        return scores.scatter(1, labels[:, None], scale * apply(true, size, step))

    def loss(self, vectors: Tensor, labels: Tensor, step: int) -> Tensor:
        """For N-pair, the batch must alternate anchor and positive."""
        with full_precision(vectors):
            loss = F.cross_entropy(self.training_logits(vectors, labels, step), labels)
            if self.projection is not None:
                embeddings = self.projection(vectors.float())
                loss = loss + _PAIR_WEIGHT * n_pair_loss(embeddings[0::2], embeddings[1::2])
            return loss
