"""Lines, and when a vessel counts as having crossed one."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from shipsight.core.boxes import centres_of
from shipsight.tracking.arrays import Vector
from shipsight.tracking.course import Direction, direction_of

Fraction = Annotated[float, Field(ge=0, le=1)]

# In the box's own extent across the line. At a half, all of it is on one side.
_OFF_THE_LINE, _CLEAR, _WELL_CLEAR = 0.1, 0.5, 1.5
_DITHERING_SECONDS = 20


class Line(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    ends: tuple[Fraction, Fraction, Fraction, Fraction]

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if self.ends[:2] == self.ends[2:]:
            raise ValueError("its ends are the same point")
        return self

    @property
    def along(self) -> np.ndarray:
        return np.subtract(self.ends[2:], self.ends[:2])

    @property
    def normal(self) -> np.ndarray:
        return self.along[::-1] * (1, -1)

    def offset(self, box: np.ndarray) -> float:
        return float(self.normal @ (centres_of(box) - self.ends[:2]) / (np.abs(self.normal) @ (box[2:] - box[:2])))

    def reaches(self, box: np.ndarray) -> bool:
        """Whether a box that is on the line's course touches the part between its ends."""
        middle, half = self.along @ (centres_of(box) - self.ends[:2]), np.abs(self.along) @ (box[2:] - box[:2]) / 2
        return bool(-half <= middle <= self.along @ self.along + half)

    def towards(self, side: float, size: np.ndarray) -> Direction:
        return direction_of(side * self.normal / size)


@dataclass
class Passage:
    """One vessel's dealings with one line."""

    box: Vector
    side: float = 0  # that it counts as being on: 1 or -1, or 0 while it has only ever been on the line
    through: bool = False  # Its centre last changed sides between the line's ends, and not around them.
    clear_since: float | None = None  # on the other side
    counted: bool = False

    def follow(self, line: Line, box: np.ndarray, now: float) -> None:
        before, offset = line.offset(self.box), line.offset(box)
        if (before > 0) != (offset > 0):
            self.through = line.reaches(self.box + (box - self.box) * before / (before - offset))
        if not self.side and abs(offset) >= _OFF_THE_LINE:
            self.side = float(np.sign(offset))
        if -self.side * offset < _CLEAR:
            self.clear_since = None
        elif self.clear_since is None:
            self.clear_since = now
        self.box = box

    def has_crossed(self, line: Line, now: float, leaving: bool) -> bool:
        """True once for each crossing. To come back takes more than to go, or dithering would count."""
        across = -self.side * line.offset(self.box)
        if not self.counted:
            due = across >= (_OFF_THE_LINE if leaving else _CLEAR)
        else:
            due = self.clear_since is not None and (
                leaving or across >= _WELL_CLEAR or now - self.clear_since >= _DITHERING_SECONDS
            )
        if due:
            self.side, self.clear_since, self.counted = -self.side, None, self.counted or self.through
        return due and self.through
