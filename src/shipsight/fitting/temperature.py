"""Temperature scaling: the one number that turns scores into honest probabilities."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from shipsight.metrics import balancing_weights, log_softmax


def fit_temperature(scores: np.ndarray, labels: np.ndarray, balanced: bool = True) -> tuple[float, float]:
    """The temperature with the least class-weighted log loss on left-out scores, and that loss.

    The targets are softened by one error spread over the set (Platt's correction), because no errors among n photos
    supports a confidence of about 1 - 1/n, and not of 1.
    """
    scores = scores.astype(np.float64)
    photos, classes = scores.shape
    if classes == 1:
        return 1, 0
    error = 1 / (photos + 2)
    targets = np.full(scores.shape, error / (classes - 1))
    targets[np.arange(photos), labels] = 1 - error
    return matching_temperature(scores, targets * (balancing_weights(labels)[:, None] if balanced else 1) / photos)


def matching_temperature(scores: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """The same for any weighted probabilities, such as another classifier's."""
    unit = float(np.ptp(scores, axis=1).mean()) + 1e-9

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(scores / (unit * math.exp(log_temperature)))).sum())

    best = minimize_scalar(loss, bounds=(-5, 4), method="bounded")
    return unit * math.exp(best.x), float(best.fun)
