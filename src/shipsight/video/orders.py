"""What a lookout is asked to do, checked before it starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from shipsight.core.boxes import Box
from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.core.words import some
from shipsight.data.labels import label_key
from shipsight.detection.detector import check_region
from shipsight.model.metadata import Metadata
from shipsight.tracking.lines import Line
from shipsight.video.receivers import Receiver, receivers_at

UNFAMILIAR = "unfamiliar"
KEEP_GB = 10.0
_MOST_LINES = 32

Lines = Sequence[Box] | Mapping[str, Box]


class Layout(BaseModel):
    """What is drawn on the picture."""

    model_config = ConfigDict(frozen=True)

    lines: list[Line] = Field(default=[], max_length=_MOST_LINES)
    region: Box | None = None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        check_region(self.region)
        if len({line.name for line in self.lines}) < len(self.lines):
            raise ValueError("two lines have the same name")
        return self

    @classmethod
    def of(cls, lines: Lines, region: Box | None) -> Layout:
        """A line with no name is called after its ends, so that its counts never mix with another's."""
        check_region(region)
        try:
            named = lines if isinstance(lines, Mapping) else {line_name(ends): ends for ends in lines}
            return cls(lines=[Line(name=name, ends=ends) for name, ends in named.items()], region=region)
        except (ValidationError, TypeError) as error:
            cause = first_invalid(error) if isinstance(error, ValidationError) else "give a list of them"
            raise ShipsightError(
                f"a line is x0,y0,x1,y1 in fractions of the frame, such as 0.5,0,0.5,1 ({cause})"
            ) from None


def line_name(ends: Sequence[float]) -> str:
    return ",".join(f"{end:g}" for end in ends)


@dataclass(frozen=True)
class Orders:
    rate: float
    annotate: bool
    unknown_rate: float | None
    alerts: frozenset[str]  # the model's classes, and UNFAMILIAR
    receivers: list[Receiver]
    send_all: bool
    keep_bytes: int

    @classmethod
    def checked(
        cls,
        metadata: Metadata,
        *,
        rate: float = 2,
        annotate: bool = True,
        unknown_rate: float | None = None,
        alert: str | Sequence[str] = (),
        webhook: str | None = None,
        mqtt: str | None = None,
        send_all: bool = False,
        keep_gb: float = KEEP_GB,
    ) -> Orders:
        if not 0.1 <= rate <= 60:
            raise ShipsightError(f"the rate is from 0.1 to 60 detections a second, not {rate}")
        if not 0.001 <= keep_gb <= 1e6:
            raise ShipsightError(f"video and crops may be kept within 0.001 to 1,000,000 GB, not {keep_gb}")
        metadata.calibration.threshold(unknown_rate)
        classes = metadata.classes
        known = {label_key(name): name for name in [*classes, UNFAMILIAR]}
        wanted = [alert] if isinstance(alert, str) else alert
        if strange := [name for name in wanted if label_key(name) not in known]:
            raise ShipsightError(f"can't alert for '{strange[0]}'; choose '{UNFAMILIAR}' or one of {some(classes, 30)}")
        alerts, receivers = frozenset(known[label_key(name)] for name in wanted), receivers_at(webhook, mqtt)
        return cls(rate, annotate, unknown_rate, alerts, receivers, send_all or not alerts, round(keep_gb * 1e9))
