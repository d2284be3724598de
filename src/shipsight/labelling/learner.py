"""Refits on a folder's labels in a moment, and says what to ask next. It needs no torch.

Questions are the hard photos and grids the easy ones, so neither says how good the guesses are. Photos are kept in a
random order, and those from its start up to the first with no label are a fair sample, however they came by labels.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shipsight.data.splits import balanced_sample
from shipsight.fitting.closed_form.rarity import gains_for
from shipsight.fitting.temperature import fit_temperature
from shipsight.labelling.look_alikes import Grid, look_alikes
from shipsight.metrics import least_trusted, log_softmax

BULK_ACCURACY = 0.98
UNLABELLED = -1

_PENALTY, _INTERCEPT, _USUAL_TEMPERATURE = 0.05, 0.1, 0.08
_PRIOR_LEVEL, _PRIOR_PHOTOS = 0.4, 8  # what a new photo scores with a class that was taught with so many
_MOST_ROWS, _LEAST_CHECKED, _MOST_CHECKS = 1500, 10, 100
_TIE = 0.02


class Knowledge(NamedTuple):
    """What the served model brings: its training photos' features if it keeps them, or else its answers."""

    features: np.ndarray
    labels: np.ndarray
    prior: np.ndarray  # photos × classes


@dataclass(frozen=True)
class Guesses:
    """A row for each photo. One that has a label is scored by a fit without it."""

    directions: np.ndarray
    scores: np.ndarray  # photos × classes
    labels: np.ndarray
    taught: np.ndarray  # photos of each class
    temperature: float
    checked: np.ndarray  # the fair sample
    unchecked: np.ndarray  # those that would carry it on

    @classmethod
    def fitted(cls, features: np.ndarray, labels: np.ndarray, fair: np.ndarray, known: Knowledge) -> Guesses:
        """`fair` lists, in random order, the photos whose label is or would be a check on its guess."""
        centre, classes = features.mean(0), known.prior.shape[1]
        scale = np.sqrt(np.square(features[:_MOST_ROWS] - centre).sum(1).mean()) or 1
        directions, prior = (features - centre) / scale, _PRIOR_LEVEL * known.prior
        own = np.r_[fair, np.setdiff1d(np.flatnonzero(labels >= 0), fair)]
        own = own[labels[own] >= 0]
        own = own[balanced_sample(labels[own], _MOST_ROWS)]
        rows = np.concatenate([directions[own], (known.features - centre) / scale])
        targets = np.eye(classes)[np.r_[labels[own], known.labels]]
        taught = targets.sum(0) + _PRIOR_PHOTOS * prior.any(0)
        targets[: len(own)] -= prior[own]

        inverse = np.linalg.inv((rows @ rows.T).astype(float) + _INTERCEPT + _PENALTY * np.eye(len(rows)))
        coefficients = inverse @ targets
        scores = directions @ (rows.T @ coefficients.astype(np.float32)) + _INTERCEPT * coefficients.sum(0)
        scores[own] = (targets - coefficients / inverse.diagonal()[:, None])[: len(own)]
        counts = np.tile(taught, (len(labels), 1))
        counts[own, labels[own]] -= 1
        # The whole gain suits even classes. In a folder, one that has few labels is usually rare as well.
        scores = (scores + prior) * np.sqrt(
            gains_for(counts, max(1.0, float(taught.sum()) / max(1, int(np.count_nonzero(taught)))))
        )

        checked = fair[np.cumsum(labels[fair] < 0) == 0]
        temperature = _USUAL_TEMPERATURE
        if len(checked) >= _LEAST_CHECKED:
            temperature, _ = fit_temperature(_with_none(scores[checked]), labels[checked] + 1, balanced=False)
        return cls(directions, scores, labels, taught, temperature, checked, fair[labels[fair] < 0])

    def ruling_out(self, wrong: np.ndarray) -> Guesses:
        """`wrong` is a mask like the scores. The photos that it marks get their next guess."""
        return replace(self, scores=np.where(wrong & (self.labels < 0)[:, None], 0, self.scores))

    @property
    def best(self) -> np.ndarray:
        return _with_none(self.scores).argmax(1) - 1

    @property
    def confidence(self) -> np.ndarray:
        return np.exp(log_softmax(_with_none(self.scores) / self.temperature).max(1))

    @property
    def margins(self) -> np.ndarray:
        ranked = np.sort(np.pad(_with_none(self.scores), ((0, 0), (1, 0))), axis=1)
        return ranked[:, -1] - ranked[:, -2]

    @property
    def estimate(self) -> float | None:
        """The share of the folder's photos that would be named rightly without their own label."""
        right = self.confidence
        right[self.checked] = (self.best == self.labels)[self.checked]
        return float(right.mean()) if len(self.checked) >= _LEAST_CHECKED else None

    @property
    def bar(self) -> float | None:
        return least_trusted(self.confidence[self.checked], (self.best == self.labels)[self.checked], BULK_ACCURACY)

    @property
    def checks_due(self) -> np.ndarray:
        """Every other question is a random one until there is an estimate, and then one in eight."""
        given = int((self.labels >= 0).sum())
        return self.unchecked[: int(len(self.checked) < min(given // 2, _LEAST_CHECKED + given // 8, _MOST_CHECKS))]

    def questions(self, waiting: np.ndarray, urgency: np.ndarray) -> np.ndarray:
        """The closest calls in the classes that have the fewest labels. With no class yet, the most typical photos."""
        if not self.taught.any():
            typical = np.array([grid.photos[0] for grid in self.grids(waiting)], int)
            return np.r_[typical, np.setdiff1d(waiting, typical)]
        doubts, best = (self.margins[waiting] + _TIE) / urgency[waiting], self.best[waiting]
        ahead, seen = np.zeros(len(waiting)), np.zeros(len(self.taught) + 1)
        for at in np.argsort(doubts, kind="stable"):
            ahead[at], seen[best[at]] = seen[best[at]], seen[best[at]] + 1
        return waiting[np.argsort(doubts * (np.r_[self.taught, 0][best] + ahead + 1), kind="stable")]

    def grids(self, waiting: np.ndarray) -> list[Grid]:
        return look_alikes(self.directions, self.labels, self.best, self.margins, waiting)


def _with_none(scores: np.ndarray) -> np.ndarray:
    """A class that nobody has named yet scores 0, so a photo that is like no other is never sure."""
    return np.pad(scores, ((0, 0), (1, 0)))
