"""What an ONNX export holds beside its graph."""

import base64
import json
from pathlib import Path

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.data.fingerprints import SKETCH_WIDTH
from shipsight.model.calibration import UNKNOWN_REASONS
from shipsight.model.metadata import METADATA_KEY, Metadata
from shipsight.model.model import Model
from shipsight.model.training_photos import TrainingPhotos
from shipsight.runtime.onnx_runtime import OnnxRuntime

_SKETCHES_KEY = "shipsight.seen"


def properties_of(model: Model) -> dict[str, str]:
    return {
        "classes": json.dumps(model.classes),
        "reasons": json.dumps(UNKNOWN_REASONS),
        METADATA_KEY: model.metadata.stored(),
        _SKETCHES_KEY: base64.b64encode(model.training_photos.sketches.astype("<f4").tobytes()).decode(),
    }


def read_onnx(path: Path, device: str) -> Model:
    if device not in ("auto", "cpu"):
        raise ShipsightError(f"shipsight runs ONNX files on the CPU; for '{device}', use the original model file")
    runtime = OnnxRuntime(path)
    if METADATA_KEY not in runtime.metadata:
        raise ShipsightError(f"{path} is not a recogniser; a detector goes after --detector")
    metadata = Metadata.from_stored(runtime.metadata[METADATA_KEY], path)
    try:
        sketches = np.frombuffer(base64.b64decode(runtime.metadata[_SKETCHES_KEY]), "<f4").reshape(-1, SKETCH_WIDTH)
    except (KeyError, ValueError):
        raise ShipsightError(f"{path} has damaged metadata") from None
    if next(iter(runtime.outputs.values())).shape != [len(metadata.classes)]:
        raise ShipsightError(f"{path} is damaged: its graph doesn't match its metadata")
    return Model(metadata, runtime, TrainingPhotos(sketches, sketches[:0]))
