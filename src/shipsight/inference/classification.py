"""What a network makes of one picture, and the answer that a threshold makes of that."""

from typing import Any, NamedTuple

import numpy as np

from shipsight.core.boxes import Box
from shipsight.inference.answers import Candidate, Prediction, Vessel
from shipsight.model.calibration import UNJUDGED_SCORE, UNKNOWN_REASONS, UnknownReason
from shipsight.model.metadata import Metadata
from shipsight.runtime.base import Arrays

_TOP = 5


class Classification(NamedTuple):
    probabilities: np.ndarray
    unknown_score: float
    box: Box | None = None  # in fractions of the picture
    reason: UnknownReason = "unfamiliar"  # what to blame, should the score pass the threshold
    plausibility: float = 1  # the judge's factor on a detection score

    @classmethod
    def of(cls, outputs: Arrays, pixels: np.ndarray) -> Classification:
        score = float(outputs["unknown_score"])
        # An export's box is in pixels, for those who run it without shipsight.
        box = outputs["box"] / (2 * pixels.shape[1::-1]) if "box" in outputs else outputs.get("relative_box")
        # An export of format version 1 gives no reason, but its score shows a blank picture.
        inferred: UnknownReason = "blank" if score > 0.9 * UNJUDGED_SCORE else "unfamiliar"
        reason = UNKNOWN_REASONS[outputs["reason"]] if "reason" in outputs else inferred
        box, plausibility = None if box is None else tuple(box.tolist()), float(outputs.get("plausibility", 1))
        return cls(outputs["probabilities"], score, box, reason, plausibility)

    @classmethod
    def of_a_speck(cls, classes: int) -> Classification:
        return cls(np.full(classes, 1 / classes), UNJUDGED_SCORE, None, "too_small")

    @property
    def is_speck(self) -> bool:
        return self.reason == "too_small" and self.unknown_score > 0.9 * UNJUDGED_SCORE

    def vessel(
        self, metadata: Metadata, threshold: float, score: float, path: str | None = None, box: Box | None = None
    ) -> Vessel:
        """`score` is the detector's. A speck is not guessed at, but with one class, to find it is to name it."""
        sure = self._replace(unknown_score=0) if self.is_speck and len(metadata.classes) == 1 else self
        keys = dict(sure.prediction(metadata, threshold, path, box))
        if self.is_speck:
            keys |= unnamed("too_small") if sure is self else {"unknown": False, "unknown_reason": None}
        return Vessel(**keys, detection_score=score * self.plausibility)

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
            probabilities=dict(zip(metadata.classes, self.probabilities.tolist(), strict=True)),
            calibrated=metadata.calibration.calibrated,
        )


def unnamed(reason: UnknownReason) -> dict[str, Any]:
    """The keys of an answer that has no label."""
    return {"label": None, "confidence": 0, "top": [], "probabilities": {}, "unknown": True, "unknown_reason": reason}
