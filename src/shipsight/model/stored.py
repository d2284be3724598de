"""The parts of a model file that can be read without torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from shipsight.core.errors import ShipsightError
from shipsight.model.exemplars import Exemplars
from shipsight.model.metadata import METADATA_KEY, Metadata
from shipsight.model.training_photos import TrainingPhotos

# The stored name of each part of `TrainingPhotos`.
PHOTO_KEYS = {"sketches": "seen", "radii": "seen_radii", "remembered": "remembered"}
EXEMPLARS = "exemplars."


@dataclass(frozen=True)
class StoredModel:
    path: Path
    content: bytes  # kept, so that the model outlives changes to its file
    metadata: Metadata
    training_photos: TrainingPhotos
    exemplars: Exemplars | None

    @classmethod
    def at(cls, path: Path) -> StoredModel:
        try:
            with safe_open(path, "np") as file:
                metadata, keys = Metadata.from_stored(file.metadata()[METADATA_KEY], path), file.keys()
                parts = {part: file.get_tensor(key) for part, key in PHOTO_KEYS.items() if key in keys}
                kept = {key.removeprefix(EXEMPLARS): file.get_tensor(key) for key in keys if key.startswith(EXEMPLARS)}
            photos = TrainingPhotos.stored(
                parts["sketches"], parts.get("radii"), parts.get("remembered", np.empty(0, "f"))
            )
            return cls(path, path.read_bytes(), metadata, photos, Exemplars(**kept) if kept else None)
        except SafetensorError:
            raise ShipsightError(f"{path} is truncated or damaged; copy it again") from None
        except KeyError, ValueError, TypeError:
            raise mismatched(path) from None


def mismatched(path: Path) -> ShipsightError:
    return ShipsightError(f"{path} is damaged: its weights don't match its metadata")
