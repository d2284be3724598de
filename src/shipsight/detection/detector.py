"""What the model's own finder and a general detector have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from shipsight.core.boxes import WHOLE_FRAME, Box
from shipsight.core.errors import ShipsightError

LEAST_SCORE = 0.05  # Nothing fainter is ever listed.


class Detections(NamedTuple):
    boxes: np.ndarray  # targets × 4, in fractions of the picture
    scores: np.ndarray

    def chosen(self, which: np.ndarray) -> Detections:
        return Detections(self.boxes[which], self.scores[which])

    def within(self, window: np.ndarray) -> Detections:
        """From fractions of a window to fractions of the picture that it is a window on."""
        corner, extent = window[:2], window[2:] - window[:2]
        return Detections(self.boxes * np.tile(extent, 2) + np.tile(corner, 2), self.scores)


class TrackingScores(NamedTuple):
    least: float  # to carry a track on
    sure: float  # to be matched first
    starting: float  # to begin one


class Detector(ABC):
    min_score: float
    tracking: TrackingScores

    @abstractmethod
    def blind_spots(self, classes: list[str]) -> str:
        """What to tell the user of the classes that it can't find. It may be nothing."""

    @abstractmethod
    def detect(self, pixels: np.ndarray) -> Detections:
        """However faint, the best first."""

    def find(self, pixels: np.ndarray, min_score: float, region: Box | None = None) -> Detections:
        size = np.tile(pixels.shape[1::-1], 2)
        left, top, right, bottom = corners = np.array(region or WHOLE_FRAME) * size
        corners[:] = np.floor(left), np.floor(top), np.ceil(right), np.ceil(bottom)
        left, top, right, bottom = corners.astype(int)
        found = self.detect(np.ascontiguousarray(pixels[top:bottom, left:right]))
        return found.chosen(found.scores >= max(min_score, LEAST_SCORE)).within(corners / size)


def check_region(region: Box | None) -> None:
    if region and not (len(region) == 4 and 0 <= region[0] < region[2] <= 1 and 0 <= region[1] < region[3] <= 1):
        raise ShipsightError("a region is left,top,right,bottom in fractions of the frame, such as 0,0.3,1,1")


def read_region(text: str | None) -> Box | None:
    if text is None:
        return None
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError:
        raise ShipsightError(f"a region is four fractions, such as 0,0.3,1,1; got '{text}'") from None
    return left, top, right, bottom
