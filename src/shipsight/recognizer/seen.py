"""Remembers which photos a model was trained on, without holding their names or anything that shows them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from shipsight.data.fingerprints import Fingerprint, sketches_of

# Tighter than the test for copies, because here there are no thumbnails to confirm a match against.
_SAME_SKETCH = 1.25


@dataclass(frozen=True)
class SeenPhotos:
    sketches: np.ndarray

    @classmethod
    def take_from(cls, tensors: dict[str, Tensor]) -> "SeenPhotos":
        return cls(tensors.pop("seen").numpy())

    def tensors(self) -> dict[str, Tensor]:
        return {"seen": torch.from_numpy(self.sketches)}

    def among(self, fingerprints: list[Fingerprint]) -> np.ndarray:
        """A mask of the training photos and their close copies."""
        return np.isfinite(KDTree(self.sketches).query(sketches_of(fingerprints), distance_upper_bound=_SAME_SKETCH)[0])
