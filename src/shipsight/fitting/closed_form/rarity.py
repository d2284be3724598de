"""Makes up for a class having few photos.

With so many features a ridge fit all but interpolates, so class weights do little, and a new photo of a class that was
taught with n photos scores about n / (n + 8) of what it would with plenty. Each class's scores are divided by that.
"""

from typing import Any

import numpy as np

_HALF_SCORE_PHOTOS = 8


def gains_for[Array: Any](photos: Array, usual: float) -> Array:
    """The factor on each class's score, which is 1 for a class that has the `usual` number of photos."""
    return (1 + _HALF_SCORE_PHOTOS / photos.clip(min=1)) / (1 + _HALF_SCORE_PHOTOS / usual)


def photo_shares(labels: np.ndarray, bursts: np.ndarray, views: int = 1) -> np.ndarray:
    """How much of a photo each row is. A burst teaches more than one photo does, but less than as many others."""
    _, inverse, sizes = np.unique(np.stack([labels, bursts]), axis=1, return_inverse=True, return_counts=True)
    return (views * sizes[inverse.ravel()]) ** -0.5
