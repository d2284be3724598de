"""The numbers that turn logits into probabilities and an unknown flag."""

import math
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from shipsight.core.errors import ShipsightError

UnknownReason = Literal["blank", "too_small", "no_vessel", "unfamiliar"]
UNKNOWN_REASONS = get_args(UnknownReason)  # Exported graphs give a place in this, so the order is fixed.
# These two blame the view, and say nothing of what is in it.
POOR_VIEWS = ("blank", "too_small")
# Added to the unknown score of a picture that is blank or too small to judge.
UNJUDGED_SCORE = 100.0
DEFAULT_UNKNOWN_RATE = 0.05

Positive = Annotated[float, Field(gt=0)]


class FiniteRecord(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Scale(FiniteRecord):
    mean: float
    spread: Positive


class UsualView(FiniteRecord):
    """What a picture's own quality is measured against. 0 turns a check off."""

    least_side: float = Field(default=0, ge=0)  # in pixels
    contrast: float = Field(default=0, ge=0)
    sharpness: float = Field(default=0, ge=0)


class EarlyExit(FiniteRecord):
    """The glance's own calibration, and what its answer must show for the zoom to be skipped."""

    temperature: Positive
    distance: Scale
    # Its unknown score forecasts the zoom's from its two best logits, its variance, its distance and a constant.
    forecast: tuple[float, float, float, float, float]
    least_margin: float  # between the two best logits
    most_unknown: float
    share: float = 0  # of left-out photos that stopped at the glance


class Calibration(FiniteRecord):
    temperature: Positive
    calibrated: bool  # False where too few classes had a photo to leave out
    top_score: Scale
    variance: Scale
    distance: Scale
    blank_below: float  # A picture whose levels span less than this shows nothing.
    usual_view: UsualView = UsualView()
    known_scores: list[float] = Field(min_length=1)  # sorted unknown scores of left-out photos, or their quantiles
    unknown_rate: float = Field(ge=0, lt=1)
    early_exit: EarlyExit | None = None

    def threshold(self, rate: float | None = None) -> float:
        """The unknown score that `rate` of new known-class photos exceed: the split-conformal quantile."""
        rate = check_rate(self.unknown_rate if rate is None else rate)
        rank = math.ceil((len(self.known_scores) + 1) * (1 - rate))
        return self.known_scores[min(rank, len(self.known_scores)) - 1] if rate else math.inf


def check_rate(rate: float) -> float:
    if not 0 <= rate < 1:
        raise ShipsightError(f"the unknown rate is a share from 0 up to 1, such as 0.05; got {rate}")
    return rate
