"""Decodes, batches, runs and thresholds. Every feature that asks a model about a picture comes through `classify`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.images import Crop, Photo, decode
from shipsight.inference.answers import Answer, Prediction
from shipsight.inference.classification import Classification
from shipsight.model.model import Model
from shipsight.runtime.base import Arrays


@dataclass(frozen=True)
class Classified:
    photo: Photo
    outputs: Arrays
    classification: Classification
    prediction: Prediction


def classify(
    model: Model,
    crops: Iterable[Crop],
    unknown_rate: float | None = None,
    inspect: bool = False,
    side: int | None = None,
) -> Iterator[Classified | Unreadable]:
    """Streams one result for each crop, in order, and holds only a few pictures at a time.

    With `inspect`, the outputs also have whatever maps the runtime can give. `side` overrides the model's working side.
    """
    metadata, runtime = model.metadata, model.runtime
    threshold = metadata.calibration.threshold(unknown_rate)

    def result(crop: Crop, photo: Photo, outputs: Arrays) -> Classified:
        found = Classification.of(outputs, photo.pixels)
        box = found.box and photo.to_original(found.box)
        return Classified(photo, outputs, found, found.prediction(metadata, threshold, crop.path, box))

    def run(batch: list[tuple[Crop, Photo | Unreadable]]) -> list[Classified | Unreadable]:
        pictures = [photo.pixels for _, photo in batch if isinstance(photo, Photo)]
        outputs = iter((runtime.inspect if inspect else runtime.run)(pictures) if pictures else ())
        return [result(crop, photo, next(outputs)) if isinstance(photo, Photo) else photo for crop, photo in batch]

    return runtime.batcher.map(
        crops, lambda crop: (crop, decode(crop, side or metadata.preprocessing.working_side)), run
    )


def answers(model: Model, crops: Iterable[Crop], unknown_rate: float | None = None) -> Iterator[Answer]:
    return (item if isinstance(item, Unreadable) else item.prediction for item in classify(model, crops, unknown_rate))


def classifications(model: Model, crops: Iterable[Crop], side: int | None = None) -> Iterator[Classification]:
    """For pictures that are in memory, or were found readable before."""
    for item in classify(model, crops, side=side):
        if isinstance(item, Unreadable):
            raise ShipsightError(f"{item.path} can no longer be read: {item.error}")
        yield item.classification
