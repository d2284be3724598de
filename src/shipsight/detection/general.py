"""A detector that the user did not teach. It is an ONNX file; one from the hub is converted once and cached."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from shipsight.core.boxes import WHOLE_FRAME, Box
from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath, cache_folder
from shipsight.core.outputs import write_whole
from shipsight.core.progress import Progress
from shipsight.core.words import some
from shipsight.detection.detector import Detections, Detector, TrackingScores
from shipsight.detection.format import FINDS_KEY, MIN_SCORE_KEY, OUTPUTS
from shipsight.detection.tiles import merged, tiles_for
from shipsight.runtime.onnx_runtime import OnnxRuntime

DEFAULT_DETECTOR = "facebook/detr-resnet-50"

# For a detector that takes any size. With fewer pixels than it was trained on, DETR's boxes slip downward.
_PIXELS = 800 * 450
_USUAL_MIN_SCORE = 0.7
_CONVERSION = 3  # part of the cache's key
_NO_VESSEL = re.compile(
    r"\b(buoy|rock|reef|marker|beacon|light ?house|ice(berg)?|island|platform|rig|turbine|debris|"
    r"mine|swimmer|diver|person|whale|dolphin|seal|bird|pier|quay|crane|bridge)s?$"
)


class GeneralDetector(Detector):
    tracking = TrackingScores(least=0.3, sure=0.6, starting=0.9)

    def __init__(self, source: StrPath | None, progress: Progress, tiles: bool = True) -> None:
        """`source` is an ONNX file, a folder with a transformers model, or a name on the hub."""
        self._graph, self._tiles = _as_onnx(str(source or DEFAULT_DETECTOR), progress), tiles
        self._runtime = OnnxRuntime(self._graph)
        inputs = {name: item.type for name, item in self._runtime.inputs.items()}
        if inputs != {"image": "tensor(uint8)"} or OUTPUTS - self._runtime.outputs.keys():
            raise ShipsightError(f"{source} is not a detector that takes `image` and gives `boxes` and `scores`")
        self._shape = self._runtime.inputs["image"].shape[:2]
        self.finds: list[str] = json.loads(self._runtime.metadata.get(FINDS_KEY, "[]"))
        self.min_score = json.loads(self._runtime.metadata.get(MIN_SCORE_KEY, "null")) or _USUAL_MIN_SCORE

    def as_onnx(self) -> bytes:
        return self._graph if isinstance(self._graph, bytes) else self._graph.read_bytes()

    def blind_spots(self, classes: list[str]) -> str:
        """A class is judged by the last word of its name, so a pilot boat is no person."""
        known = " ".join(self.finds).lower()
        matches = {name: _NO_VESSEL.search(name.lower().replace("_", " ")) for name in classes}
        missed = [name for name, match in matches.items() if match and match[1] not in known]
        return (
            f"The general detector is slow, and looks only for: {some(self.finds, 10) or 'what it was trained on'}. "
            f"It can't find {some(missed, 20) or 'anything else, such as buoys or rocks'}. "
            "For a finder of your own, train on boxes, or with --finder or --unlabelled."
        )

    def detect(self, pixels: np.ndarray) -> Detections:
        image = Image.fromarray(pixels)
        windows = [WHOLE_FRAME, *(tiles_for(*image.size) if self._tiles else [])]
        passes = self._runtime.batcher.map(windows, lambda window: self._cut(image, window), self._runtime.run)
        return merged(windows, [Detections(found["boxes"].clip(0, 1), found["scores"]) for found in passes])

    def _cut(self, image: Image.Image, window: Box) -> np.ndarray:
        left, top, right, bottom = np.array(window) * np.tile(image.size, 2)
        if all(isinstance(side, int) for side in self._shape):
            size = self._shape[::-1]
        else:
            extent = np.array([right - left, bottom - top])
            size = (extent * np.sqrt(_PIXELS / extent.prod())).round().clip(64, 1600).astype(int).tolist()
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom), reducing_gap=2))


def _as_onnx(source: str, progress: Progress) -> Path | bytes:
    if Path(source).is_file():
        return Path(source)
    if source.lower().endswith(".onnx"):
        raise ShipsightError(f"{source}: no such detector file")
    own_files = [(str(path.resolve()), path.stat().st_mtime) for path in sorted(Path(source).glob("*.*"))]
    key = hashlib.sha256(repr((_CONVERSION, source, own_files)).encode()).hexdigest()[:24]
    cached = cache_folder() / "detectors" / f"{key}.onnx"
    if cached.exists():
        return cached
    from shipsight.detection.convert import converted

    progress.say(f"Preparing the detector {source}. This happens once.")
    graph = converted(source, int8=source == DEFAULT_DETECTOR)  # No other is known to bear 8 bits.
    with suppress(ShipsightError):
        write_whole(cached, graph)
    return graph
