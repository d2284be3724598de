"""Accuracy figures and their 95% intervals. Labels are class indices; photos of one group are not independent."""

from typing import Literal

import numpy as np

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "no clear difference"]

_Z = 1.959964
_RESAMPLES = 400


def wilson_interval(share: float, trials: float) -> Interval:
    spread = _Z**2 / trials
    centre = (share + spread / 2) / (1 + spread)
    half = np.sqrt(share * (1 - share) * spread + spread**2 / 4) / (1 + spread)
    return max(0.0, float(centre - half)), min(1.0, float(centre + half))


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """Weights that average 1 and give every class the same total."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return len(labels) / (len(counts) * counts[inverse])


def _independent_trials(groups: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Kish's effective sample size, with each group as one draw."""
    totals = np.bincount(groups, weights).astype(float)
    return totals.sum() ** 2 / (totals**2).sum()


def share_with_interval(correct: np.ndarray, groups: np.ndarray) -> tuple[float, Interval]:
    return float(correct.mean()), wilson_interval(correct.mean(), _independent_trials(groups))


def macro_accuracy(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> tuple[float, Interval]:
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    shares = np.array([(labels[own] == predicted[own]).mean() for own in classes])
    trials = np.array([_independent_trials(groups[own]) for own in classes])
    # Rare classes are often the weak ones, and then the mean varies more than its number of groups suggests.
    smoothed = (shares * trials + 0.5) / (trials + 1)
    variance = (smoothed * (1 - smoothed) / trials).sum() / len(classes) ** 2
    by_variance = smoothed.mean() * (1 - smoothed.mean()) / variance
    by_groups = _independent_trials(groups, balancing_weights(labels))
    return float(shares.mean()), wilson_interval(shares.mean(), min(by_variance, by_groups))


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def f1_by_class(
    labels: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    weights = np.ones(len(labels)) if weights is None else weights
    hits = np.bincount(labels, weights * (labels == predicted), classes)
    totals = np.bincount(labels, weights, classes) + np.bincount(predicted, weights, classes)
    return 2 * hits / np.maximum(totals, 1e-12)


def macro_f1(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, classes: int) -> tuple[float, Interval]:
    """The mean F1 of the classes that have photos, with a Bayesian bootstrap over groups."""
    present = np.unique(labels)
    random = np.random.default_rng(0)
    resampled = [
        f1_by_class(labels, predicted, classes, random.exponential(size=groups.max() + 1)[groups])[present].mean()
        for _ in range(_RESAMPLES)
    ]
    low, high = np.percentile(resampled, [2.5, 97.5])
    score = float(f1_by_class(labels, predicted, classes)[present].mean())
    # A bootstrap of few or no mistakes has no spread, which is not certainty.
    at_most, at_least = wilson_interval(score, _independent_trials(groups))
    return score, (min(float(low), at_most), max(float(high), at_least))


def paired_change(
    gains: np.ndarray, labels: np.ndarray, groups: np.ndarray, other_error: float = 0
) -> tuple[float, Interval]:
    """The change in macro accuracy, from each photo's gain of -1, 0 or 1.

    `other_error` is half the width of the interval for a source of error other than the choice of photos.
    """
    weights = balancing_weights(labels) / len(labels)
    change = float(weights @ gains)
    variance = (np.bincount(groups, weights * (gains - change)) ** 2).sum()
    # One imagined gain and one loss, so that two models which happen to agree on a few photos aren't called equal.
    half = float(np.hypot(_Z * np.sqrt(variance + 2 / _independent_trials(groups, weights) ** 2), other_error))
    return change, (max(-1.0, change - half), min(1.0, change + half))


def verdict_on(change: Interval) -> Verdict:
    return "better" if change[0] > 0 else "worse" if change[1] < 0 else "no clear difference"


def confidence_bins(confidence: np.ndarray, bins: int = 10) -> np.ndarray:
    return np.minimum((confidence * bins).astype(int), bins - 1)


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> float:
    """The gap between confidence and accuracy, averaged over equal-width bins by their share of the photos."""
    return float(np.abs(np.bincount(confidence_bins(confidence, bins), confidence - correct)).sum() / len(confidence))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def least_trusted(confidence: np.ndarray, correct: np.ndarray, accuracy: float) -> float | None:
    """The lowest confidence from which answers are right that often, if there is one.

    One more error is counted than was seen, as the bar is fitted to these very photos, and a short clean run is luck.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked, right = confidence[order], np.cumsum(correct[order])
    ends_a_tie = np.diff(ranked, append=-1) < 0
    enough = ends_a_tie & (right >= accuracy * (np.arange(len(order)) + 2))
    return float(ranked[enough][-1]) if enough.any() else None
