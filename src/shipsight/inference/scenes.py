"""Finds the targets in a photo, and names those that are large enough."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shipsight.core.boxes import Box
from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.images import WORKING_SIDE, Crop, Photo, decode
from shipsight.detection.detector import Detections, Detector, check_region
from shipsight.detection.framing import framed, least_named, prominence
from shipsight.inference.answers import Scene
from shipsight.inference.classification import Classification, unnamed
from shipsight.inference.predict import classifications
from shipsight.model.model import Model

# A distant vessel is a small part of its photo, so more pixels are kept than for one subject.
_SIDE = 2 * WORKING_SIDE
_MOST_FAINT = 10


class Searched(NamedTuple):
    photo: Photo
    scene: Scene


def is_nameable(model: Model, pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return ((boxes[:, 2:] - boxes[:, :2]) * pixels.shape[1::-1]).max(1) >= least_named(model.metadata)


def looks_at(
    model: Model, pixels: np.ndarray, boxes: np.ndarray, which: Sequence[int]
) -> list[tuple[np.ndarray, Classification]]:
    """The crop of some of the boxes, and what the model makes of it. It isn't asked about specks."""
    large, speck = is_nameable(model, pixels, boxes), Classification.of_a_speck(len(model.classes))
    crops = {at: framed(pixels, boxes, at, model.metadata.framing) for at in which}
    named = classifications(model, [Crop(crop) for at, crop in crops.items() if large[at]])
    results = dict(zip([at for at in crops if large[at]], named, strict=True))
    return [(crop, results.get(at, speck)) for at, crop in crops.items()]


def scene_side(model: Model) -> int:
    finder = model.metadata.finder
    return max(_SIDE, finder.settings["side"] if finder else 0)


@dataclass(frozen=True)
class Search:
    model: Model
    detector: Detector
    min_score: float | None = None
    region: Box | None = None
    unknown_rate: float | None = None
    faint_below: float = 0  # Of the boxes that score less, only the best few are named, as there may be hundreds.

    def __post_init__(self) -> None:
        check_region(self.region)
        self.model.metadata.calibration.threshold(self.unknown_rate)
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise ShipsightError(f"the least score is from 0 to 1, such as 0.3; got {self.min_score}")

    @property
    def least(self) -> float:
        return self.detector.min_score if self.min_score is None else self.min_score

    def over(self, crops: Iterable[Crop]) -> Iterator[Searched | Unreadable]:
        """Streams one result for each picture, in order."""

        def find(crop: Crop) -> tuple[str | None, Photo, Detections] | Unreadable:
            photo = decode(crop, scene_side(self.model))
            if isinstance(photo, Unreadable):
                return photo
            return crop.path, photo, self.detector.find(photo.pixels, self.least, self.region)

        return self.model.runtime.batcher.map(
            crops, find, lambda batch: [item if isinstance(item, Unreadable) else self._named(*item) for item in batch]
        )

    def _named(self, path: str | None, photo: Photo, found: Detections) -> Searched:
        metadata, (boxes, scores) = self.model.metadata, found.chosen(np.argsort(-prominence(found.boxes)))
        threshold, speck = (
            metadata.calibration.threshold(self.unknown_rate),
            Classification.of_a_speck(len(metadata.classes)),
        )
        named = np.argsort(-scores, kind="stable")[: (scores >= self.faint_below).sum() + _MOST_FAINT].tolist()
        looks = zip(named, looks_at(self.model, photo.pixels, boxes, named), strict=True)
        results = {at: result for at, (_, result) in looks}
        vessels = [
            results.get(at, speck).vessel(metadata, threshold, scores[at], path, photo.to_original(box.tolist()))
            for at, box in enumerate(boxes)
        ]
        vessels = [vessel for vessel in vessels if vessel.detection_score >= self.least]
        nothing = unnamed("no_vessel") | {"path": path, "box": None, "unknown_score": 0, "detection_score": 0}
        nothing["calibrated"] = metadata.calibration.calibrated
        return Searched(photo, Scene(**dict(vessels[0]) if vessels else nothing, vessels=vessels))
