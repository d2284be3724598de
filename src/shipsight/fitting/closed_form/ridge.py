"""Class-weighted one-versus-rest ridge regression in closed form, with scores for photos it was not fitted on.

Features are centred, scaled to a mean squared length of 1, and given a constant 1 as an intercept. Without the
intercept, a left-out photo is minus the sum of the others, which gives its label away.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import torch
import torch.nn.functional as F
from torch import Tensor

from shipsight.data.splits import balanced_sample, hold_out, learnable_without_group, members_of
from shipsight.fitting.closed_form.rarity import gains_for, photo_shares
from shipsight.fitting.temperature import fit_temperature
from shipsight.metrics import balancing_weights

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
    held_out_logits: Tensor  # from fits without each one's group
    burst_logits: Tensor  # from fits without each one's burst
    basis: str

    def logits(self, features: Tensor) -> Tensor:
        return features.float() @ self.weight.T + self.bias


@dataclass(frozen=True)
class Design:
    """The standardised features, produced in chunks so that only the compact originals stay in memory."""

    features: Tensor
    mean: Tensor
    scale: float

    @classmethod
    def of(cls, features: Tensor) -> Design:
        mean = sum((chunk.float().sum(0) for chunk in features.split(_CHUNK)), torch.zeros(())) / len(features)
        spread = sum(float((chunk - mean).square().sum()) for chunk in features.split(_CHUNK)) / len(features)
        return cls(features, mean, max(spread, 1e-6) ** 0.5)

    def chunks(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        for start in range(0, len(positions), _CHUNK):
            part = positions[start : start + _CHUNK]
            yield part, F.pad((self.features[part] - self.mean).div_(self.scale), (0, 1), value=1)

    def rows(self, positions: np.ndarray) -> Tensor:
        return torch.cat([chunk for _, chunk in self.chunks(positions)])

    def unstandardised(self, solution: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias for the features as they were given."""
        weight = solution[:-1].T / self.scale
        return weight.contiguous(), solution[-1] - weight @ self.mean


@dataclass(frozen=True)
class _Rows:
    """What is known of each row besides its features."""

    labels: np.ndarray
    groups: np.ndarray
    targets: Tensor
    photos: Tensor  # rows × classes: how much of an independent photo each row is to its class
    usual: float  # photos a class

    def __getitem__(self, at: np.ndarray) -> _Rows:
        return replace(
            self, labels=self.labels[at], groups=self.groups[at], targets=self.targets[at], photos=self.photos[at]
        )

    def gains(self, without: Tensor | int = 0) -> Tensor:
        """The factor on each class's score, which is 1 where classes are even. `without` are photos left out."""
        return gains_for(self.photos.sum(0) - without, self.usual)


def fit_ridge(
    features: Tensor,
    labels: np.ndarray,
    groups: np.ndarray,
    seed: int = 0,
    score_all: bool = False,
    targets: Tensor | None = None,
    bursts: np.ndarray | None = None,
    views: int = 1,
) -> RidgeFit:
    """`bursts` divide the groups. Each photo has `views` rows."""
    design, bursts = Design.of(features), groups if bursts is None else bursts
    targets = (F.one_hot(torch.from_numpy(labels)) if targets is None else targets).double()
    shares = torch.from_numpy(photo_shares(labels, bursts, views))
    photos = F.one_hot(torch.from_numpy(labels), targets.shape[1]) * shares[:, None]
    known = _Rows(labels, groups, targets, photos, float(shares.sum()) / len(np.unique(labels)))
    if len(labels) <= EXACT_LIMIT:
        left_out, basis = np.arange(len(labels)), "leaving out each photo, with its whole group, in turn"
        solution, penalty, scores, burst_logits = _solve_over_photos(design.rows(left_out), known, bursts)
    else:
        mask = hold_out(labels, groups, min(0.2, _HELD_OUT_PHOTOS / len(labels)), seed)
        left_out, basis = np.flatnonzero(mask), "holding out whole groups of photos before the final fit"
        solution, penalty, scores = _solve_over_width(design, known, mask)
        if score_all:
            left_out, scores = np.arange(len(labels)), torch.empty(targets.shape)
            for fold in (groups % _FOLDS == number for number in range(_FOLDS)):
                scores[fold] = _solve_over_width(design, known, fold)[2]
        burst_logits = scores
    weight, bias = design.unstandardised(solution * known.gains().float())
    return RidgeFit(weight, bias, penalty, left_out, scores.float(), burst_logits.float(), basis)


def _held_out_logits(inverse: Tensor, coefficients: Tensor, known: _Rows, groups: np.ndarray) -> Tensor:
    """Each row's scores from a fit without its group. `inverse` is of the kernel plus the penalty over the weights."""
    residuals, without = coefficients / inverse.diagonal()[:, None], known.photos.clone()
    for members in members_of(groups):
        if len(members) > 1:
            residuals[members] = torch.linalg.solve(inverse[members[:, None], members], coefficients[members])
            without[members] = known.photos[members].sum(0)
    return (known.targets - residuals) * known.gains(without)


def _solve_over_photos(rows: Tensor, known: _Rows, bursts: np.ndarray) -> tuple[Tensor, float, Tensor, Tensor]:
    kernel = rows @ rows.T
    weights = torch.from_numpy(balancing_weights(known.labels))
    fair = learnable_without_group(known.labels, known.groups)

    def fit(penalty: float) -> tuple[Tensor, ...]:
        system = kernel.to(torch.float64, copy=True)
        system.diagonal().add_(penalty / weights)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
        coefficients = inverse @ known.targets
        return coefficients, *(_held_out_logits(inverse, coefficients, known, each) for each in (known.groups, bursts))

    fits, penalty = {penalty: fit(penalty) for penalty in PENALTIES}, PENALTIES[0]
    if fair.any():
        penalty = min(fits, key=lambda penalty: fit_temperature(fits[penalty][1].numpy()[fair], known.labels[fair])[1])
    coefficients, scores, burst_logits = fits[penalty]
    return rows.T @ coefficients.float(), penalty, scores, burst_logits


def _solve_over_width(design: Design, known: _Rows, held_out: np.ndarray) -> tuple[Tensor, float, Tensor]:
    labels, targets = known.labels, known.targets
    kept, left_out = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    few = kept[balanced_sample(labels[kept], _PENALTY_SAMPLE)]
    penalty = _solve_over_photos(design.rows(few), known[few], known.groups[few])[1]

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

    partial = add_and_solve(kept) * known[kept].gains().float()
    scores = torch.cat([targets[:0].float(), *(rows @ partial for _, rows in design.chunks(left_out))])
    return add_and_solve(left_out), penalty, scores
