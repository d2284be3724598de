"""What was found in one photo, beside what is there."""

from typing import NamedTuple

import numpy as np

from shipsight.core.boxes import as_boxes
from shipsight.data.examples import AnnotatedImage
from shipsight.detection.detector import Detections
from shipsight.detection.matching import Matched, match
from shipsight.inference.answers import Vessel


class Outcome(NamedTuple):
    image: AnnotatedImage
    vessels: list[Vessel]  # however faint
    listed: list[Vessel]  # those that reach the least score, which `matched` refers to
    matched: Matched

    @classmethod
    def of(cls, image: AnnotatedImage, vessels: list[Vessel], min_score: float, group: int) -> Outcome:
        listed = [vessel for vessel in vessels if vessel.detection_score >= min_score]
        true = as_boxes(item.box for item in image.objects)
        return cls(image, vessels, listed, match(detections_of(listed), true, as_boxes(image.crowds), group))

    @property
    def named(self) -> np.ndarray:
        """A mask of the true boxes that were found and named rightly."""
        pairs = zip(self.image.objects, self.matched.taken_by, strict=True)
        return np.array([at >= 0 and self.listed[at].label == item.label for item, at in pairs], bool)


def detections_of(vessels: list[Vessel]) -> Detections:
    """In pixels."""
    boxes = as_boxes(vessel.box for vessel in vessels if vessel.box)
    return Detections(boxes, np.array([vessel.detection_score for vessel in vessels]))
