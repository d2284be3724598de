"""What a model file says about itself."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.core.results import TrainingReport

FORMAT_VERSION = 2
METADATA_KEY = "shipsight"
# How a model file's JSON header begins.
MODEL_SIGNATURE = b'{"__metadata__":{"shipsight":'
DEFAULT_METHOD = "zoom-bilinear"
DEFAULT_UNKNOWN_RATE = 0.05

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0.01, le=1)]


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Scale(_Record):
    mean: float
    spread: Positive


class UsualView(_Record):
    """What a picture's own quality is measured against. 0 turns a check off."""

    least_side: float = Field(default=0, ge=0)  # in pixels
    contrast: float = Field(default=0, ge=0)
    sharpness: float = Field(default=0, ge=0)


class Calibration(_Record):
    temperature: Positive
    calibrated: bool  # False where too few classes had a photo to leave out
    top_score: Scale
    variance: Scale
    distance: Scale
    blank_below: float  # A picture whose levels span less than this shows nothing.
    usual_view: UsualView = UsualView()
    known_scores: list[float] = Field(min_length=1)  # sorted unknown scores of left-out photos, or their quantiles
    unknown_rate: float = Field(ge=0, lt=1)

    def threshold(self, rate: float | None = None) -> float:
        """The unknown score that `rate` of new known-class photos exceed: the split-conformal quantile."""
        rate = check_rate(self.unknown_rate if rate is None else rate)
        rank = math.ceil((len(self.known_scores) + 1) * (1 - rate))
        return self.known_scores[min(rank, len(self.known_scores)) - 1] if rate else math.inf


class Preprocessing(_Record):
    working_side: int = Field(gt=0, le=8192)
    mean: list[float]  # RGB, 0 to 255. The network applies these itself.
    std: list[float]


class Framing(_Record):
    """How the training photos frame their subject, so that a detected vessel can be framed alike."""

    aspect: float = Field(ge=0.02, le=50)  # the usual width over height
    fill: tuple[Share, Share]  # the usual range of the share of the width or height that the subject spans


class Metadata(_Record):
    format_version: int = FORMAT_VERSION
    method: str
    settings: dict[str, Any]
    seed: int
    classes: list[str] = Field(min_length=2)
    preprocessing: Preprocessing
    calibration: Calibration
    training: TrainingReport
    framing: Framing = Framing(aspect=1.5, fill=(0.6, 0.85))

    def stored(self) -> str:
        return self.model_dump_json(exclude={"training": {"seconds", "notes", "unreadable"}})

    @classmethod
    def from_stored(cls, described: str, path: Path) -> "Metadata":
        try:
            version = json.loads(described)["format_version"]
            if version > FORMAT_VERSION:
                raise ShipsightError(
                    f"{path} has format version {version}, newer than this shipsight reads; upgrade it"
                )
            return cls.model_validate_json(described)
        except ValidationError as error:
            raise ShipsightError(f"{path} has damaged metadata: {first_invalid(error)}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise ShipsightError(f"{path} has damaged metadata") from None


def check_rate(rate: float) -> float:
    if not 0 <= rate < 1:
        raise ShipsightError(f"the unknown rate is a share from 0 up to 1, such as 0.05; got {rate}")
    return rate
