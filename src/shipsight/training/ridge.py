"""Class-weighted one-versus-rest ridge regression in closed form, with scores for photos it was not fitted on.

Features are centred, scaled to a mean squared length of 1, and given a constant 1 as an intercept. Without the
intercept, a left-out photo is minus the sum of the others, which gives its label away.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.core.metrics import balancing_weights
from shipsight.data.splits import balanced_sample, hold_out, learnable_without_group, members_of
from shipsight.training.temperature import fit_temperature

PENALTIES = (0.02, 0.1, 0.5, 2.5)
# For a set too small to fit one on. Scores lie between about 0 and 1.
FALLBACK_TEMPERATURE = 0.2
# Up to here the photos × photos system is solved, which is cubic. Past it the width × width one is, which is linear.
EXACT_LIMIT = 8000
_PENALTY_SAMPLE = 3000
_HELD_OUT_PHOTOS = 5000
_FOLDS = 3
_CHUNK = 2048


@dataclass(frozen=True)
class RidgeFit:
    weight: Tensor  # classes × width, for the features as they were given
    bias: Tensor
    penalty: float
    left_out: np.ndarray  # positions
    left_out_scores: Tensor
    basis: str


@dataclass(frozen=True)
class _Design:
    """The standardised features, produced in chunks so that only the compact originals stay in memory."""

    features: Tensor
    mean: Tensor
    scale: float

    @classmethod
    def of(cls, features: Tensor) -> "_Design":
        mean = sum((chunk.float().sum(0) for chunk in features.split(_CHUNK)), torch.zeros(())) / len(features)
        spread = sum(float((chunk - mean).square().sum()) for chunk in features.split(_CHUNK)) / len(features)
        return cls(features, mean, max(spread, 1e-6) ** 0.5)

    def chunks(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        for start in range(0, len(positions), _CHUNK):
            part = positions[start : start + _CHUNK]
            yield part, F.pad((self.features[part] - self.mean).div_(self.scale), (0, 1), value=1)

    def rows(self, positions: np.ndarray) -> Tensor:
        return torch.cat([chunk for _, chunk in self.chunks(positions)])


def fit_ridge(
    features: Tensor,
    labels: np.ndarray,
    groups: np.ndarray,
    seed: int = 0,
    score_all: bool = False,
    targets: Tensor | None = None,
) -> RidgeFit:
    design = _Design.of(features)
    targets = (F.one_hot(torch.from_numpy(labels)) if targets is None else targets).double()
    if len(labels) <= EXACT_LIMIT:
        left_out, basis = np.arange(len(labels)), "leaving out each photo, with its whole group, in turn"
        solution, penalty, scores = _solve_over_photos(design.rows(left_out), targets, labels, groups)
    else:
        mask = hold_out(labels, groups, min(0.2, _HELD_OUT_PHOTOS / len(labels)), seed)
        left_out, basis = np.flatnonzero(mask), "holding out whole groups of photos before the final fit"
        solution, penalty, scores = _solve_over_width(design, targets, labels, groups, mask)
        if score_all:
            left_out, scores = np.arange(len(labels)), torch.empty(targets.shape)
            for fold in (groups % _FOLDS == number for number in range(_FOLDS)):
                scores[fold] = _solve_over_width(design, targets, labels, groups, fold)[2]
    weight = solution[:-1].T / design.scale
    bias = solution[-1] - weight @ design.mean
    return RidgeFit(weight.contiguous(), bias, penalty, left_out, scores.float(), basis)


def leave_group_out(kernel: Tensor, targets: Tensor, ridge: Tensor, groups: np.ndarray) -> tuple[Tensor, Tensor]:
    """The dual coefficients, and each photo's scores from a fit without its group. `ridge` is penalty over weight."""
    system = kernel.to(torch.float64, copy=True)
    system.diagonal().add_(ridge)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
    coefficients = inverse @ targets
    residuals = coefficients / inverse.diagonal()[:, None]
    for members in members_of(groups):
        if len(members) > 1:
            residuals[members] = torch.linalg.solve(inverse[members[:, None], members], coefficients[members])
    return coefficients, targets - residuals


def _solve_over_photos(
    rows: Tensor, targets: Tensor, labels: np.ndarray, groups: np.ndarray
) -> tuple[Tensor, float, Tensor]:
    kernel = rows @ rows.T
    weights = torch.from_numpy(balancing_weights(labels))
    fair = learnable_without_group(labels, groups)
    fits = {penalty: leave_group_out(kernel, targets, penalty / weights, groups) for penalty in PENALTIES}
    penalty = PENALTIES[0]
    if fair.any():
        penalty = min(fits, key=lambda penalty: fit_temperature(fits[penalty][1].numpy()[fair], labels[fair])[1])
    coefficients, scores = fits[penalty]
    return rows.T @ coefficients.float(), penalty, scores


def _solve_over_width(
    design: _Design, targets: Tensor, labels: np.ndarray, groups: np.ndarray, held_out: np.ndarray
) -> tuple[Tensor, float, Tensor]:
    kept, left_out = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    few = kept[balanced_sample(labels[kept], _PENALTY_SAMPLE)]
    _, penalty, _ = _solve_over_photos(design.rows(few), targets[few], labels[few], groups[few])

    width = design.features.shape[1] + 1
    roots = torch.from_numpy(balancing_weights(labels)).sqrt().float()[:, None]
    gram, moments = torch.zeros(width, width), torch.zeros(width, targets.shape[1])

    def add_and_solve(positions: np.ndarray) -> Tensor:
        for part, rows in design.chunks(positions):
            rows *= roots[part]
            moments.addmm_(rows.T, roots[part] * targets[part].float())
            for start in range(0, width, _CHUNK):  # The solver reads one triangle only.
                end = start + _CHUNK
                gram[start:end, :end].addmm_(rows[:, start:end].T, rows[:, :end])
        system = gram.double()
        system.diagonal().add_(penalty)
        # SciPy factors in place; torch would hold a second copy of this matrix of several gigabytes.
        factor = scipy.linalg.cho_factor(system.numpy().T, overwrite_a=True, check_finite=False)
        return torch.from_numpy(scipy.linalg.cho_solve(factor, moments.double().numpy(), check_finite=False)).float()

    partial = add_and_solve(kept)
    scores = torch.cat([targets[:0].float(), *(rows @ partial for _, rows in design.chunks(left_out))])
    return add_and_solve(left_out), penalty, scores
