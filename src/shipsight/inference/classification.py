"""What a network makes of one picture, and the answer that a threshold makes of that."""

from typing import NamedTuple

import numpy as np

from shipsight.core.boxes import Box
from shipsight.inference.answers import Candidate, Prediction
from shipsight.model.calibration import UNJUDGED_SCORE, UNKNOWN_REASONS, UnknownReason
from shipsight.model.metadata import Metadata
from shipsight.runtime.base import Arrays

_TOP = 5


class Classification(NamedTuple):
    probabilities: np.ndarray
    unknown_score: float
    box: Box | None = None  # in fractions of the picture
    reason: UnknownReason = "unfamiliar"  # what to blame, should the score pass the threshold

    @classmethod
    def of(cls, outputs: Arrays, pixels: np.ndarray) -> "Classification":
        score = float(outputs["unknown_score"])
        # An export's box is in pixels, for those who run it without shipsight.
        box = outputs["box"] / (2 * pixels.shape[1::-1]) if "box" in outputs else outputs.get("relative_box")
        # An export of format version 1 gives no reason, but its score shows a blank picture.
        inferred: UnknownReason = "blank" if score > 0.9 * UNJUDGED_SCORE else "unfamiliar"
        reason = UNKNOWN_REASONS[outputs["reason"]] if "reason" in outputs else inferred
        return cls(outputs["probabilities"], score, None if box is None else tuple(box.tolist()), reason)

    def prediction(
        self, metadata: Metadata, threshold: float, path: str | None = None, box: Box | None = None
    ) -> Prediction:
        likeliest = np.argsort(-self.probabilities, kind="stable")[:_TOP]
        top = [Candidate(label=metadata.classes[at], confidence=self.probabilities[at]) for at in likeliest]
        unknown = self.unknown_score > threshold
        return Prediction(
            path=path,
            label=top[0].label,
            confidence=top[0].confidence,
            unknown=unknown,
            unknown_reason=self.reason if unknown else None,
            unknown_score=self.unknown_score,
            box=box,
            top=top,
            calibrated=metadata.calibration.calibrated,
        )
