"""Remembers which photos a model was trained on, without holding their names or anything that shows them."""

from dataclasses import dataclass, replace

import numpy as np

from shipsight.data.fingerprints import Fingerprint, sketches_of

# Tighter than the test for copies, because here there are no thumbnails to confirm a match against.
_SAME_SKETCH = 1.25


@dataclass(frozen=True)
class TrainingPhotos:
    sketches: np.ndarray
    remembered: np.ndarray  # of the photos whose embeddings the model holds, in their order

    def among(self, fingerprints: list[Fingerprint]) -> np.ndarray:
        """A mask of the training photos and their close copies."""
        return _nearest(self.sketches, sketches_of(fingerprints)) >= 0

    def excludes(self, fingerprints: list[Fingerprint], groups: np.ndarray) -> np.ndarray:
        """A mask of the photos that are new. Another frame of a training photo's burst is no fairer than the photo."""
        return ~np.isin(groups, groups[self.among(fingerprints)])

    def joined(self, other: "TrainingPhotos") -> "TrainingPhotos":
        return replace(self, sketches=np.unique(np.concatenate([self.sketches, other.sketches]), axis=0))

    def places_of_remembered(self, fingerprints: list[Fingerprint]) -> np.ndarray:
        """Where each remembered photo is among these, or -1."""
        return _nearest(sketches_of(fingerprints), self.remembered)


def _nearest(sketches: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree  # Predicting shouldn't wait for it.

    distances, places = KDTree(sketches).query(wanted, distance_upper_bound=_SAME_SKETCH)
    return np.where(np.isfinite(distances), places, -1)
