"""Solves for a classifier on frozen unit vectors, where gradient steps would find only their strongest directions."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.fitting.gradient.stages import Batches, Stage
from shipsight.metrics import balancing_weights
from shipsight.nn.heads import Head

# Every view of every photo is held at once, and the system is views × views.
MOST_PHOTOS = 1000
_PENALTY, _COLUMNS = 0.02, 8192
_SOFTMAX_GAIN = 5  # The scores lie between about 0 and 1. A margin loss has its own scale.


def solved(stage: Stage, head: Head) -> Stage:
    """The classifier's stage, with ridge regression in place of its steps."""

    def solve(batches: Batches) -> None:
        vectors, labels = zip(*((vectors.half(), labels) for (vectors,), labels in batches), strict=True)
        weight = ridge_weight(vectors, torch.cat(labels), head.linear.out_features)
        # Under a margin loss the rows keep their length, which is large, so that fine-tuning turns them only a little.
        head.linear.weight.copy_(weight if head.margin else _SOFTMAX_GAIN * weight)
        if not head.margin:
            head.linear.bias.zero_()

    return replace(stage, name="Solving for the classifier", epochs=0, initialise=solve, solves=True)


def ridge_weight(batches: tuple[Tensor, ...], labels: Tensor, classes: int) -> Tensor:
    """classes × width. Each class counts equally, and there is no intercept, as a cosine head has none."""

    def columns(start: int) -> Tensor:
        return torch.cat([batch[:, start : start + _COLUMNS] for batch in batches]).float()

    starts = range(0, batches[0].shape[1], _COLUMNS)
    gram = torch.diag(_PENALTY / torch.from_numpy(balancing_weights(labels.numpy())))
    for part in map(columns, starts):
        gram += (part @ part.T).cpu()
    shares = torch.linalg.solve(gram, F.one_hot(labels, classes).double() - 1 / classes).T.float()
    return torch.cat([shares.to(part.device) @ part for part in map(columns, starts)], dim=1)
