"""Remembers which photos a model was trained on, without holding their names or anything that shows them."""

from dataclasses import dataclass, replace

import numpy as np

from shipsight.data.fingerprints import SKETCH_WIDTH, Fingerprint, sketches_of
from shipsight.data.neighbours import nearest

# Tighter than the test for copies, because here there are no thumbnails to confirm a match against.
USUAL_RADIUS = 1.25
# On a fixed camera, different photos lie closer than that. A match must be within this share of the way to any.
_RATIO = 0.5
_ROUNDING = 2e-3


@dataclass(frozen=True)
class TrainingPhotos:
    sketches: np.ndarray
    radii: np.ndarray  # how near each sketch a copy's must be
    remembered: np.ndarray  # the sketches of the photos whose embeddings the model holds, in their order

    @classmethod
    def of(cls, sketches: np.ndarray, bursts: np.ndarray, remembered: np.ndarray) -> TrainingPhotos:
        return cls(sketches, match_radii(sketches, bursts), remembered)

    @classmethod
    def stored(cls, sketches: np.ndarray, radii: np.ndarray | None, remembered: np.ndarray) -> TrainingPhotos:
        """From a file's flat arrays. Files before format version 3 have no radii."""
        sketches, remembered = (part.reshape(-1, SKETCH_WIDTH) for part in (sketches, remembered))
        radii = np.full(len(sketches), USUAL_RADIUS, np.float32) if radii is None else radii.reshape(len(sketches))
        return cls(sketches, radii, remembered)

    def among(self, fingerprints: list[Fingerprint], bursts: np.ndarray) -> np.ndarray:
        """A mask of the training photos and their close copies. `bursts` say which of these are much the same."""
        if not len(self.sketches):
            return np.zeros(len(fingerprints), bool)
        sketches = sketches_of(fingerprints)
        distances, places = nearest(self.sketches, sketches, USUAL_RADIUS)
        own: np.ndarray = match_radii(sketches, bursts)[:, None]
        radii: np.ndarray = np.minimum(self.radii[places], own)
        return (distances <= radii).any(1)

    def joined(self, other: TrainingPhotos) -> TrainingPhotos:
        sketches, first = np.unique(np.concatenate([self.sketches, other.sketches]), axis=0, return_index=True)
        return replace(self, sketches=sketches, radii=np.concatenate([self.radii, other.radii])[first])

    def places_of_remembered(self, fingerprints: list[Fingerprint]) -> np.ndarray:
        """Where each remembered photo is among these, or -1. Each of these stands only for the nearest."""
        distances, places = (part[:, 0] for part in nearest(sketches_of(fingerprints), self.remembered, USUAL_RADIUS))
        least = np.full(len(fingerprints) + 1, USUAL_RADIUS)
        np.minimum.at(least, places, distances)
        return np.where(distances <= least[places], places, -1)


def match_radii(sketches: np.ndarray, bursts: np.ndarray) -> np.ndarray:
    distances, places = nearest(sketches, sketches, USUAL_RADIUS / _RATIO)
    to_others = np.where(bursts[places] == bursts[:, None], np.inf, distances).min(1, initial=np.inf)
    return (_RATIO * to_others).clip(_ROUNDING, USUAL_RADIUS).astype(np.float32)
