"""How much a person's label for a photo would teach."""

from shipsight.inference.answers import Prediction
from shipsight.model.calibration import POOR_VIEWS

_UNKNOWN_WORTH, _POOR_VIEW_SHARE = 0.5, 0.25


def uncertainty(answer: Prediction) -> float:
    """A close call teaches most, and so does a photo unlike any that was taught. A poor view teaches little."""
    best, second, *_ = [item.confidence for item in answer.top] + [0, 0]
    margin = best - second if answer.top else 1
    return (
        _POOR_VIEW_SHARE * (1 - margin)
        if answer.unknown_reason in POOR_VIEWS
        else 1 - margin + _UNKNOWN_WORTH * answer.unknown
    )
