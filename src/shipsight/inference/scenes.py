"""Names every vessel that a detector finds in a photo."""

from collections.abc import Iterable, Iterator

import numpy as np

from shipsight.core.errors import Unreadable
from shipsight.core.files import StrPath
from shipsight.core.images import WORKING_SIDE, Crop, Photo, decode
from shipsight.core.progress import Progress
from shipsight.detection.detector import SURE_SCORE, Detector
from shipsight.detection.framing import framed, prominence
from shipsight.inference.answers import Scene
from shipsight.inference.predict import classifications
from shipsight.model.model import Model

# A distant vessel is a small part of its photo, so more pixels are kept than for one subject.
_SIDE = 2 * WORKING_SIDE

Searched = tuple[str | None, Photo, np.ndarray]  # a photo's path, the photo, and its boxes, the most prominent first


def scenes(
    model: Model, crops: Iterable[Crop], source: StrPath | None, unknown_rate: float | None, progress: Progress
) -> Iterator[Scene | Unreadable]:
    metadata, threshold = model.metadata, model.metadata.calibration.threshold(unknown_rate)
    detector = Detector(source, progress)
    progress.say(detector.blind_spots(model.classes))

    def search(crop: Crop) -> Searched | Unreadable:
        if isinstance(photo := decode(crop, _SIDE), Unreadable):
            return photo
        boxes, _ = detector.find(photo.pixels, SURE_SCORE)
        return crop.path, photo, boxes[np.argsort(-prominence(boxes))]

    def scene(path: str | None, photo: Photo, boxes: np.ndarray) -> Scene:
        windows = (Crop(framed(photo.pixels, boxes, at, metadata.framing)) for at in range(len(boxes)))
        vessels = [
            found.prediction(metadata, threshold, path, photo.to_original(box.tolist()))
            for found, box in zip(classifications(model, windows, _SIDE), boxes, strict=True)
        ]
        if vessels:
            return Scene(**dict(vessels[0]), vessels=vessels)
        (whole,) = classifications(model, [Crop(photo.pixels)], _SIDE)
        return Scene(**dict(whole.prediction(metadata, threshold, path)), vessels=[])

    return model.runtime.batcher.map(
        crops, search, lambda batch: [item if isinstance(item, Unreadable) else scene(*item) for item in batch]
    )
