"""Evidence maps for any backend, and the training photos that a photo most resembles."""

from itertools import product

import numpy as np

from shipsight.core.backend import Backend, Insight
from shipsight.core.explanation import Neighbour, as_map
from shipsight.core.files import StrPath
from shipsight.core.pictures import fitted
from shipsight.core.progress import Progress
from shipsight.data.examples import Example
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.sources import Sources, read_sources
from shipsight.recognizer.seen import SeenPhotos

_CELLS, _OCCLUSION_SIDE = 42, 800
_NEIGHBOURS = 4


def evidence_of(insight: Insight, pixels: np.ndarray, backend: Backend, alone: bool = True) -> np.ndarray:
    """`alone` says that no other thread is using the backend, so every core may be."""
    return (
        _occlusion(pixels, insight.reading.probabilities, backend, alone)
        if insight.evidence is None
        else insight.evidence
    )


def _occlusion(pixels: np.ndarray, probabilities: np.ndarray, backend: Backend, alone: bool) -> np.ndarray:
    """How much of the likeliest class's lead is lost when each window of 2 × 2 cells is painted over."""
    pixels = np.array(fitted(pixels, _OCCLUSION_SIDE))
    height, width, _ = pixels.shape
    rows = int(np.clip(round((_CELLS * height / width) ** 0.5), 3, _CELLS // 3))
    columns = _CELLS // rows
    paint = np.median(pixels[::4, ::4], axis=(0, 1))
    windows = list(product(range(rows - 1), range(columns - 1)))

    def covered(window: tuple[int, int]) -> np.ndarray:
        (row, column), copy = window, pixels.copy()
        down = slice(row * height // rows, (row + 2) * height // rows)
        copy[down, column * width // columns : (column + 2) * width // columns] = paint
        return copy

    def lead(shares: np.ndarray) -> float:
        logits = np.log(shares.clip(min=1e-30))
        return logits[probabilities.argmax()] - logits.mean()

    readings = (
        backend.run_over(windows, covered, backend.read) if alone else (backend.read([covered(w)])[0] for w in windows)
    )
    lost, covers = np.zeros((rows, columns)), np.zeros((rows, columns))
    for (row, column), reading in zip(windows, readings, strict=True):
        lost[row : row + 2, column : column + 2] += lead(probabilities) - lead(reading.probabilities)
        covers[row : row + 2, column : column + 2] += 1
    # Painting anywhere costs a little, which says nothing about the place.
    return as_map(lost / covers - np.median(lost / covers))


class Gallery:
    """The training photos that are at hand, matched to the embeddings that the model remembers."""

    def __init__(self, data: Sources, images: StrPath | None, seen: SeenPhotos, progress: Progress) -> None:
        dataset = read_sources(data, images)
        self._examples: dict[int, Example] = {}
        if not len(seen.remembered):
            progress.say(
                "This file remembers no training photos, so --data is not used. "
                "For an ONNX export, explain with the model file that it was made from."
            )
            return
        places = seen.places_of_remembered(fingerprint_all(dataset, progress))
        self._examples = {row: dataset.examples[at] for row, at in enumerate(places) if at >= 0}
        if not self._examples:
            progress.say("This model remembers none of the photos in --data, so there are no similar ones to show.")

    def most_like(self, similarity: np.ndarray | None) -> list[Neighbour]:
        if similarity is None:
            return []
        nearest = sorted(self._examples.items(), key=lambda item: -similarity[item[0]])[:_NEIGHBOURS]
        return [Neighbour(item.path, item.region, item.label, float(similarity[row])) for row, item in nearest]
