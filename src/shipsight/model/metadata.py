"""What a model file says about itself."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.model.calibration import Calibration, FiniteRecord
from shipsight.model.report import TrainingReport

FORMAT_VERSION = 4
METADATA_KEY = "shipsight"
# How a model file's JSON header begins.
MODEL_SIGNATURE = b'{"__metadata__":{"shipsight":'
DEFAULT_METHOD = "zoom-bilinear"

Share = Annotated[float, Field(ge=0.01, le=1)]


class Preprocessing(FiniteRecord):
    working_side: int = Field(gt=0, le=8192)
    mean: list[float]  # RGB, 0 to 255. The network applies these itself.
    std: list[float]


class Framing(FiniteRecord):
    """How the training photos frame their subject, so that a detected vessel can be framed alike."""

    aspect: float = Field(ge=0.02, le=50)  # the usual width over height
    fill: tuple[Share, Share]  # the usual range of the share of the width or height that the subject spans
    margin: float | None = Field(None, ge=0, le=1)  # If they were cut from boxes, this share of a side was kept around.


class FinderRecord(FiniteRecord):
    settings: dict[str, Any]
    min_score: float = Field(gt=0, lt=1)
    finds: list[str]  # the classes whose boxes taught it


class Metadata(FiniteRecord):
    format_version: int = FORMAT_VERSION
    method: str
    settings: dict[str, Any]
    seed: int
    classes: list[str] = Field(min_length=1)
    preprocessing: Preprocessing
    calibration: Calibration
    training: TrainingReport
    framing: Framing = Framing(aspect=1.5, fill=(0.6, 0.85))
    finder: FinderRecord | None = None

    def stored(self) -> str:
        return self.model_dump_json(exclude={"training": {"seconds", "notes", "unreadable"}})

    @classmethod
    def from_stored(cls, described: str, path: Path) -> Metadata:
        try:
            version = json.loads(described)["format_version"]
            if version > FORMAT_VERSION:
                raise ShipsightError(
                    f"{path} has format version {version}, newer than this shipsight reads; upgrade it"
                )
            return cls.model_validate_json(described)
        except ValidationError as error:
            raise ShipsightError(f"{path} has damaged metadata: {first_invalid(error)}") from None
        except ValueError, KeyError, TypeError, RecursionError:
            raise ShipsightError(f"{path} has damaged metadata") from None
