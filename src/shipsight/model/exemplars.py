"""What a model keeps of its training photos, so that it can be taught more without them. None shows a picture."""

import hashlib
from dataclasses import dataclass

import numpy as np

from shipsight.data.labels import label_key


@dataclass(frozen=True)
class Exemplars:
    """A row for each photo."""

    levels: np.ndarray  # photos × views × width: its features and any glance's, less `centre`, in 8 bits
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
    def of(cls, features: np.ndarray, glances: np.ndarray, **others: np.ndarray) -> Exemplars:
        views = np.stack([features, glances] if glances.size else [features], axis=1)
        centre = views.mean(0, dtype=np.float32)
        centred = views - centre
        steps = (np.abs(centred).max(2, keepdims=True) / 127).clip(min=1e-12)
        return cls((centred / steps).round().astype(np.int8), steps, centre, **others)

    @property
    def features(self) -> np.ndarray:
        return self.levels[:, 0] * self.steps[:, 0] + self.centre[0]

    @property
    def glances(self) -> np.ndarray:
        return (self.levels[:, 1:] * self.steps[:, 1:] + self.centre[1:]).reshape(len(self.levels), -1)


def group_key(name: str | None) -> int:
    """A hash, by which a later photo of the same named group is known. It is 0 for none."""
    return int.from_bytes(hashlib.sha256(label_key(name).encode(errors="replace")).digest()[:7]) if name else 0
