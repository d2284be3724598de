"""What an ONNX export holds beside its graph."""

import base64
import json
from pathlib import Path

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.model.calibration import UNKNOWN_REASONS
from shipsight.model.metadata import METADATA_KEY, Metadata
from shipsight.model.model import Model
from shipsight.model.training_photos import TrainingPhotos
from shipsight.runtime.onnx_runtime import OnnxRuntime

_SKETCHES_KEY, _RADII_KEY = "shipsight.seen", "shipsight.seen_radii"
# The `task` of a graph that has a finder.
NAME, FIND, FIND_AND_NAME = range(3)


def properties_of(model: Model) -> dict[str, str]:
    return {
        "classes": json.dumps(model.classes),
        "reasons": json.dumps(UNKNOWN_REASONS),
        METADATA_KEY: model.metadata.stored(),
        _SKETCHES_KEY: _packed(model.training_photos.sketches),
        _RADII_KEY: _packed(model.training_photos.radii),
    }


def read_onnx(path: Path, device: str) -> Model:
    runtime = OnnxRuntime(path, device)
    if METADATA_KEY not in runtime.metadata:
        raise ShipsightError(f"{path} is not a recogniser; a detector goes after --detector")
    metadata = Metadata.from_stored(runtime.metadata[METADATA_KEY], path)
    try:
        radii = _unpacked(runtime.metadata[_RADII_KEY]) if _RADII_KEY in runtime.metadata else None
        photos = TrainingPhotos.stored(_unpacked(runtime.metadata[_SKETCHES_KEY]), radii, np.empty(0))
    except KeyError, ValueError:
        raise ShipsightError(f"{path} has damaged metadata") from None
    if next(iter(runtime.outputs.values())).shape != [len(metadata.classes)]:
        raise ShipsightError(f"{path} is damaged: its graph doesn't match its metadata")
    return Model(metadata, runtime, photos, finder_in(runtime) if metadata.finder else None)


def finder_in(runtime: OnnxRuntime) -> OnnxRuntime:
    given: dict[str, np.ndarray] = {"task": np.array(FIND, np.int64), "min_score": np.array(0, np.float32)}
    return runtime.variant(given, {"relative_boxes": "boxes", "detection_scores": "scores"})


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f4")
