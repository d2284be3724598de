"""The finder that a model was taught, and the choice between it and a general detector."""

import numpy as np

from shipsight.core.files import StrPath
from shipsight.core.progress import Progress
from shipsight.core.words import some
from shipsight.data.labels import is_background
from shipsight.detection.detector import Detections, Detector, TrackingScores
from shipsight.detection.general import GeneralDetector
from shipsight.model.model import Model


class OwnFinder(Detector):
    def __init__(self, model: Model) -> None:
        assert model.finder
        assert model.metadata.finder
        self._runtime, self._finds = model.finder, model.metadata.finder.finds
        self.min_score = score = model.metadata.finder.min_score
        self.tracking = TrackingScores(least=0.6 * score, sure=0.8 * score, starting=score)

    def blind_spots(self, classes: list[str]) -> str:
        missed = [name for name in classes if name not in self._finds and not is_background(name)]
        return f"The finder was not shown {some(missed, 20)}." if missed else ""

    def detect(self, pixels: np.ndarray) -> Detections:
        (found,) = self._runtime.run([pixels])
        return Detections(found["boxes"].astype(float), found["scores"])


def detector_for(model: Model, source: StrPath | None, progress: Progress, tiles: bool = True) -> Detector:
    """A detector that is named comes before the model's own finder."""
    detector = OwnFinder(model) if model.finder and not source else GeneralDetector(source, progress, tiles)
    if remark := detector.blind_spots(model.classes):
        progress.say(remark)
    return detector
