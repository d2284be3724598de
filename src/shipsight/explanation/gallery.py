"""The training photos that a photo most resembles."""

import numpy as np

from shipsight.core.files import StrPath
from shipsight.core.progress import Progress
from shipsight.data.examples import Example, Sources
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.sources import read_sources
from shipsight.explanation.results import Neighbour
from shipsight.model.training_photos import TrainingPhotos

_NEIGHBOURS = 4


class Gallery:
    """The training photos that are at hand, matched to the embeddings that the model remembers."""

    def __init__(self, data: Sources, images: StrPath | None, photos: TrainingPhotos, progress: Progress) -> None:
        dataset = read_sources(data, images)
        self._examples: dict[int, Example] = {}
        if not len(photos.remembered):
            progress.say(
                "This file remembers no training photos, so --data is not used. "
                "For an ONNX export, explain with the model file that it was made from."
            )
            return
        places = photos.places_of_remembered(fingerprint_all(dataset, progress))
        self._examples = {row: dataset.examples[at] for row, at in enumerate(places) if at >= 0}
        if not self._examples:
            progress.say("This model remembers none of the photos in --data, so there are no similar ones to show.")

    def most_like(self, similarity: np.ndarray | None) -> list[Neighbour]:
        if similarity is None:
            return []
        nearest = sorted(self._examples.items(), key=lambda item: -similarity[item[0]])[:_NEIGHBOURS]
        return [Neighbour(item.path, item.region, item.label, float(similarity[row])) for row, item in nearest]
