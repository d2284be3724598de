"""What a model keeps of its training photos, so that it can be taught more without them. None shows a picture."""

import hashlib
from dataclasses import dataclass

import numpy as np

from shipsight.data.labels import label_key


@dataclass(frozen=True)
class Exemplars:
    """A row for each photo."""

    levels: np.ndarray  # its features less `centre`, in 8 bits
    steps: np.ndarray  # the size of one level
    centre: np.ndarray
    summaries: np.ndarray  # that class names are compared with. They have no width unless the model uses names.
    labels: np.ndarray
    groups: np.ndarray
    bursts: np.ndarray
    group_keys: np.ndarray
    digests: np.ndarray  # 16 bytes
    sketches: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, **others: np.ndarray) -> "Exemplars":
        centre = features.mean(0, dtype=np.float32)
        centred = features - centre
        steps = (np.abs(centred).max(1, keepdims=True) / 127).clip(min=1e-12)
        return cls((centred / steps).round().astype(np.int8), steps, centre, **others)

    @property
    def features(self) -> np.ndarray:
        return self.levels * self.steps + self.centre


def group_key(name: str | None) -> int:
    """A hash, by which a later photo of the same named group is known. It is 0 for none."""
    return int.from_bytes(hashlib.sha256(label_key(name).encode(errors="replace")).digest()[:7]) if name else 0
