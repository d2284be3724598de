"""Refits a ridge classifier with its own guesses for unlabelled photos.

In each round, a photo's guess is its score from a fit without that photo, so no guess can confirm itself. Guesses are
soft, and half as loud as labels, which keeps a class from drifting onto its neighbour.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.fitting.closed_form.linear_probe import SAME_VIEW
from shipsight.fitting.closed_form.rarity import gains_for, photo_shares
from shipsight.fitting.closed_form.ridge import Design
from shipsight.fitting.job import Sample, bursts_of, groups_of, labels_of
from shipsight.metrics import balancing_weights

_ROUNDS, _FOLDS = 8, 20
_PENALTY, _GUESS_WEIGHT, _GUESS_LEVEL = 0.05, 0.3, 0.5
_FIRST_TEMPERATURE, _TEMPERATURE = 0.08, 0.04


class SelfTrained(NamedTuple):
    """A label shapes the guesses, so each fold's logits are from all of the rounds run again without it."""

    weight: Tensor
    bias: Tensor
    held_out_logits: Tensor
    burst_logits: Tensor
    unaided_logits: Tensor  # on the same folds, with the labels alone


@dataclass(frozen=True)
class _Inverse:
    """Of a kernel plus its penalties. Rows are left out by a low-rank correction, with no second inversion."""

    whole: Tensor
    lost: Tensor  # rows × rows left out

    @classmethod
    def of(cls, kernel: Tensor, weights: Tensor) -> _Inverse:
        system = kernel + torch.diag(_PENALTY / weights)
        return cls(torch.cholesky_inverse(torch.linalg.cholesky(system)), system[:, :0])

    def without(self, rows: Tensor) -> _Inverse:
        root = torch.linalg.cholesky(self.whole[rows][:, rows])
        return replace(self, lost=torch.linalg.solve_triangular(root, self.whole[rows], upper=False).T)

    def __matmul__(self, targets: Tensor) -> Tensor:
        return self.whole @ targets - self.lost @ (self.lost.T @ targets)

    def diagonal(self) -> Tensor:
        return (self.whole.diagonal() - self.lost.square().sum(1)).clamp(min=1e-9)


class _Rounds:
    def __init__(self, rows: Tensor, train: list[Sample], prior: Tensor) -> None:
        labels, self._labelled, self._prior = labels_of(train), len(train), prior
        self.kernel = (rows @ rows.T).double()
        self._targets = F.one_hot(torch.from_numpy(labels), prior.shape[1]).double()
        self._photos = self._targets * torch.from_numpy(photo_shares(labels, bursts_of(train)))[:, None]
        weights = torch.from_numpy(balancing_weights(labels))
        self._unaided = _Inverse.of(self.kernel[: len(train), : len(train)], weights)
        self._aided = _Inverse.of(self.kernel, F.pad(weights, (0, len(prior)), value=_GUESS_WEIGHT))

    def run(self, left_out: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's coefficients, with and without the guesses. `left_out` is a mask over all the rows."""
        first, inverse = self._labelled, self._aided.without(left_out)
        photos, diagonal = self._photos[~left_out[:first]].sum(0), inverse.diagonal()[:, None]
        unaided = self._unaided.without(left_out[:first]) @ self._targets * _gains(photos)
        scores, temperature = self.kernel[first:, :first] @ unaided, _FIRST_TEMPERATURE
        guesses = torch.zeros_like(scores)
        for number in range(_ROUNDS):
            newest = ((scores + self._prior) / temperature).softmax(1) * ~left_out[first:, None]
            guesses = (guesses + newest) / 2 if number else newest  # Undamped, they can swing from round to round.
            targets, gains = torch.cat([self._targets, _GUESS_LEVEL * guesses]), _gains(photos + guesses.sum(0))
            coefficients = inverse @ targets
            scores, temperature = ((targets - coefficients / diagonal) * gains)[first:], _TEMPERATURE
        return coefficients * gains, unaided


def _gains(photos: Tensor) -> Tensor:
    return gains_for(photos, float(photos.mean()))


def self_train(labelled: Tensor, train: list[Sample], unlabelled: Tensor, prior: Tensor) -> SelfTrained:
    """`prior` is unlabelled photos × classes: whatever else the network adds to the classifier's logits."""
    design = replace(Design.of(labelled), features=torch.cat([labelled, unlabelled]))
    rows, first = design.rows(np.arange(len(design.features))), len(train)
    rounds, directions = _Rounds(rows, train, prior), F.normalize(rows[:, :-1], dim=1)
    same_view = directions[:first] @ directions[first:].T > SAME_VIEW

    def held_out(groups: np.ndarray) -> Tensor:
        logits = torch.empty(2, first, prior.shape[1], dtype=torch.float64)
        for fold in _folds(labels_of(train), groups):
            # Other frames of a left-out photo go with it, as a new vessel would have none among the guesses.
            aided, unaided = rounds.run(torch.cat([fold, same_view[fold].any(0)]))
            kernel = rounds.kernel[:first][fold]
            logits[:, fold] = torch.stack([kernel @ aided, kernel[:, :first] @ unaided])
        return logits.float()

    groups, bursts = groups_of(train), bursts_of(train)
    logits, unaided = held_out(groups)
    burst_logits = logits if len(set(groups)) == len(set(bursts)) else held_out(bursts)[0]
    coefficients, _ = rounds.run(torch.zeros(len(rows), dtype=torch.bool))
    return SelfTrained(*design.unstandardised(rows.T @ coefficients.float()), logits, burst_logits, unaided)


def _folds(labels: np.ndarray, groups: np.ndarray) -> list[Tensor]:
    """Masks of whole groups, dealt out class by class, so that a fold takes as little of any class as it can."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(labels[first], kind="stable"))[inverse] % _FOLDS
    return [torch.from_numpy(turns == turn) for turn in np.unique(turns)]
