"""Boxes as left, top, right and bottom, for NumPy arrays and tensors alike."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Box = tuple[float, float, float, float]

WHOLE_FRAME: Box = (0.0, 0.0, 1.0, 1.0)  # in fractions


def centres_of[Array: Any](boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def centrality[Array: Any](points: Array, sin: Callable[[Any], Any] = np.sin) -> Array:
    """1 at the centre, falling to 0 at the frame: a boat that the frame cuts off is seldom the subject."""
    return sin(math.pi * points).prod(-1)


def areas_of[Array: Any](boxes: Array) -> Array:
    sides = (boxes[..., 2:] - boxes[..., :2]).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def sizes_of[Array: Any](boxes: Array) -> Array:
    """The side of a square of the same area."""
    return areas_of(boxes) ** 0.5


def shared_areas[Array: Any](first: Array, second: Array) -> Array:
    sides = (first[..., 2:].clip(max=second[..., 2:]) - first[..., :2].clip(min=second[..., :2])).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def overlaps[Array: Any](first: Array, second: Array) -> Array:
    """Intersection over union, of boxes that broadcast against each other."""
    shared = shared_areas(first, second)
    return shared / (areas_of(first) + areas_of(second) - shared + 1e-12)


def shares_inside(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """boxes × others: how much of each box lies in each of the others."""
    return shared_areas(boxes[:, None], others) / (areas_of(boxes)[:, None] + 1e-12)


def as_boxes(boxes: Iterable[Box | np.ndarray]) -> np.ndarray:
    return np.array(list(boxes), float).reshape(-1, 4)
