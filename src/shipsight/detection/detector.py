"""Runs a detector. Every detector is an ONNX file; one from the hub is converted once and cached."""

import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from shipsight.core.boxes import overlaps
from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath, cache_folder
from shipsight.core.outputs import write_whole
from shipsight.core.progress import Progress
from shipsight.core.words import some
from shipsight.detection.format import FINDS_KEY, OUTPUTS
from shipsight.runtime.onnx_runtime import OnnxRuntime

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
SURE_SCORE = 0.7

# For a detector that takes any size. It finds vessels down to about a fiftieth of the picture's width.
_PIXELS = 512 * 288
_SAME_VESSEL, _MOST_VESSELS = 0.45, 32
_NO_VESSEL = re.compile(
    r"\b(buoy|rock|reef|water|sea|ocean|wave|marker|beacon|light ?house|ice(berg)?|island|platform|rig|turbine|debris|"
    r"mine|swimmer|diver|person|whale|dolphin|seal|bird|pier|quay|crane|bridge|background|empty)s?$"
)


class Detections(NamedTuple):
    boxes: np.ndarray  # vessels × 4, in fractions of the picture
    scores: np.ndarray


class Detector:
    def __init__(self, source: StrPath | None, progress: Progress) -> None:
        """`source` is an ONNX file, a folder with a transformers model, or a name on the hub."""
        self.path = _as_onnx(str(source or DEFAULT_DETECTOR), progress)
        self._runtime = OnnxRuntime(self.path)
        inputs = {name: item.type for name, item in self._runtime.inputs.items()}
        if inputs != {"image": "tensor(uint8)"} or OUTPUTS - self._runtime.outputs.keys():
            raise ShipsightError(f"{source} is not a detector that takes `image` and gives `boxes` and `scores`")
        self._shape = self._runtime.inputs["image"].shape[:2]
        self.finds: list[str] = json.loads(self._runtime.metadata.get(FINDS_KEY, "[]"))

    def blind_spots(self, classes: list[str]) -> str:
        """What to tell the user. A class is judged by the last word of its name, so a pilot boat is no person."""
        known = " ".join(self.finds).lower()
        matches = {name: _NO_VESSEL.search(name.lower().replace("_", " ")) for name in classes}
        missed = [name for name, match in matches.items() if match and match[1] not in known]
        looks_for = f"The detector looks only for: {some(self.finds, 10) or 'what it was trained on'}."
        return f"{looks_for} It can't find {some(missed, 20) or 'anything else, such as buoys or rocks'}."

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        if all(isinstance(side, int) for side in self._shape):
            return self._shape[1], self._shape[0]
        scale = (_PIXELS / (width * height)) ** 0.5
        return min(max(64, round(width * scale)), 1600), min(max(64, round(height * scale)), 1600)

    def find(self, pixels: np.ndarray, least_score: float) -> Detections:
        image = Image.fromarray(pixels)
        image = image.resize(self.size_for(*image.size), Image.Resampling.BILINEAR, reducing_gap=2)
        (found,) = self._runtime.run([np.asarray(image)])
        boxes, scores = found["boxes"].clip(0, 1), found["scores"]
        kept: list[int] = []
        for at in np.argsort(-scores)[: (scores >= least_score).sum()]:
            if (boxes[at, 2:] > boxes[at, :2]).all() and (overlaps(boxes[at], boxes[kept]) < _SAME_VESSEL).all():
                kept.append(at)
        return Detections(boxes[kept[:_MOST_VESSELS]], scores[kept[:_MOST_VESSELS]])


def _as_onnx(source: str, progress: Progress) -> Path:
    if Path(source).is_file():
        return Path(source)
    if source.lower().endswith(".onnx"):
        raise ShipsightError(f"{source}: no such detector file")
    own_files = [(str(path.resolve()), path.stat().st_mtime) for path in sorted(Path(source).glob("*.*"))]
    cached = (
        cache_folder() / "detectors" / f"{hashlib.sha256(repr((source, own_files)).encode()).hexdigest()[:24]}.onnx"
    )
    if not cached.exists():
        from shipsight.detection.convert import converted

        progress.say(f"Preparing the detector {source}. This happens once.")
        write_whole(cached, converted(source))
    return cached
