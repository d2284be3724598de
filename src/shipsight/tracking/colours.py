"""A target's colours from masthead to waterline. They cost next to nothing, and are the same on either heading."""

import cv2
import numpy as np

_BANDS, _SIDE = 4, 24
# Lightness, red against green, and blue against yellow. Lightness changes most with the weather, so it counts least.
_AXES = np.array([[0.2, 0.2, 0.2], [1, -1, 0], [-0.5, -0.5, 1]]).T


def cut_out(pixels: np.ndarray, box: np.ndarray, size: list[int]) -> np.ndarray:
    frame = np.array(pixels.shape[1::-1])
    left, top = (box[:2] * frame).clip(0, frame - 1).astype(int)
    right, bottom = np.maximum(np.ceil(box[2:] * frame).astype(int), (left + 1, top + 1))
    step = max(1, min(right - left, bottom - top) // (3 * max(size)))
    return cv2.resize(pixels[top:bottom:step, left:right:step], size, interpolation=cv2.INTER_AREA)


def colours_of(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """boxes × 36: three quantiles of each axis in each band."""
    patches = np.array([cut_out(pixels, box, [_SIDE, _SIDE]) for box in boxes], float)
    bands = np.sort(patches.reshape(len(boxes), _BANDS, _SIDE**2 // _BANDS, 3) @ _AXES, axis=2)
    return bands[:, :, (bands.shape[2] * np.array([0.1, 0.5, 0.9])).astype(int)].reshape(len(boxes), 9 * _BANDS)


def colour_gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In levels of 255."""
    return np.abs(first - second).mean(-1)
