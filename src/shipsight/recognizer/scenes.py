"""Names every vessel that a detector finds in a photo."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from shipsight.core.files import StrPath
from shipsight.core.images import WORKING_SIDE, Photo
from shipsight.core.progress import Progress
from shipsight.core.results import Scene, Unreadable
from shipsight.detect.detector import SURE_SCORE, Detector
from shipsight.detect.framing import framed, prominence

if TYPE_CHECKING:
    from shipsight.recognizer.recognizer import Cut, Recognizer


def scenes(
    model: "Recognizer", cuts: Iterable["Cut"], source: StrPath | None, unknown_rate: float | None, progress: Progress
) -> Iterator[Scene | Unreadable]:
    threshold = model.metadata.calibration.threshold(unknown_rate)
    detector = Detector(source, progress)
    progress.say(detector.blind_spots(model.classes))

    def scene(path: str | None, photo: Photo) -> Scene:
        boxes, _ = detector.find(photo.pixels, SURE_SCORE)
        boxes = boxes[np.argsort(-prominence(boxes))]
        vessels = []
        for at, box in enumerate(boxes):
            (reading,) = model.backend.read([framed(photo.pixels, boxes, at, model.metadata.framing)])
            vessels.append(model.prediction(reading, path, photo.to_original(box.tolist()), threshold))
        main = vessels[0] if vessels else model.prediction(model.backend.read([photo.pixels])[0], path, None, threshold)
        return Scene(**dict(main), vessels=vessels)

    # A distant vessel is a small part of its photo, so more pixels are kept than for one subject.
    return model.over_photos(cuts, lambda photos: [scene(*item) for item in photos], 2 * WORKING_SIDE)
