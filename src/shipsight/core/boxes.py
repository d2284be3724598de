"""Boxes as left, top, right and bottom, for NumPy arrays and tensors alike."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Box = tuple[float, float, float, float]
Array = TypeVar("Array", bound=Any)

WHOLE_FRAME: Box = (0.0, 0.0, 1.0, 1.0)  # in fractions


def centres_of(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def centrality(points: Array, sin: Callable[[Any], Any] = np.sin) -> Array:
    """1 at the centre, falling to 0 at the frame: a boat that the frame cuts off is seldom the subject."""
    return sin(math.pi * points).prod(-1)


def overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    shared = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(min=0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared + 1e-12)
