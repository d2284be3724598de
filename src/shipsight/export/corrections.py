"""Measures what 8 bits do to a model's calibration."""

import numpy as np
from scipy.optimize import minimize_scalar

from shipsight.inference.classification import Classification
from shipsight.metrics import log_softmax


def corrections(original: list[Classification], changed: list[Classification]) -> tuple[float, float]:
    """The factor on the logits, and the drift of the unknown score, that bring `changed` nearest to `original`.

    This needs no labels, so photos that the model was trained on serve as well as any.
    """
    targets = np.array([item.probabilities for item in original], float)
    logits = np.log(np.array([item.probabilities for item in changed], float).clip(min=1e-30))
    best = minimize_scalar(
        lambda factor: -(targets * log_softmax(factor * logits)).sum(), bounds=(0.5, 2), method="bounded"
    )
    drifts = [new.unknown_score - old.unknown_score for old, new in zip(original, changed, strict=True)]
    return float(best.x), float(np.median(drifts))
