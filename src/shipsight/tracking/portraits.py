"""A small grey picture of a vessel, in which a part of it can be found again."""

from dataclasses import dataclass

import cv2
import numpy as np

from shipsight.tracking.arrays import Vector
from shipsight.tracking.colours import colours_of, cut_out

_SIDE, _LEAST_SIDE, _SLACK = 40, 6, 3  # pixels


@dataclass
class Portrait:
    levels: Vector
    colours: Vector
    length: float  # of its box's longer side, in shares of the frame's width

    @classmethod
    def of(cls, pixels: np.ndarray, box: np.ndarray) -> Portrait:
        extent = (box[2:] - box[:2]) * pixels.shape[1::-1]
        size = (extent * _SIDE / extent.max()).round().clip(min=_LEAST_SIDE).astype(int).tolist()
        levels = cv2.cvtColor(cut_out(pixels, box, size), cv2.COLOR_RGB2GRAY)
        return cls(levels, colours_of(pixels, box[None])[0], float(extent.max() / pixels.shape[1]))

    def likeness(self, later: Portrait) -> float:
        """The best correlation, on either heading, as if at the same distance or else as if both were whole."""
        scores = [-1.0]
        for scale in {min(later.length / self.length, 1), 1}:
            size = (np.array(later.levels.shape[::-1]) * scale).round().astype(int)
            part = _smooth(
                cv2.resize(later.levels.astype(np.float32), size.clip(min=1).tolist(), interpolation=cv2.INTER_AREA)
            )
            # A sliver matches anything, and so does a blank.
            if size.max() >= 2 * _LEAST_SIDE and part.std() > 2:
                room = [(max(0, gap) // 2 + _SLACK,) * 2 for gap in np.subtract(part.shape, self.levels.shape)]
                whole = np.pad(_smooth(self.levels), room, "edge")
                scores += [
                    float(cv2.matchTemplate(whole, side, cv2.TM_CCOEFF_NORMED).max())
                    for side in (part, cv2.flip(part, 1))
                ]
        return float(max(scores))


def _smooth(levels: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(levels.astype(np.float32), (0, 0), 0.6)
