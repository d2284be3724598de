"""How much a person's label for a photo would teach."""

from shipsight.core.results import Prediction

_UNKNOWN_WORTH = 0.5


def doubt(answer: Prediction) -> float:
    """A close call teaches most, and so does a photo unlike any that was taught."""
    return 1 - (answer.top[0].confidence - answer.top[1].confidence) + _UNKNOWN_WORTH * answer.unknown
