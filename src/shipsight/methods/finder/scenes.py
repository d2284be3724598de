"""What the finder learns from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from shipsight.core.boxes import overlaps, shares_inside, sizes_of
from shipsight.core.errors import ImageError, ShipsightError
from shipsight.core.images import load_photo

_ON_TARGET = 0.3  # overlap


@dataclass(frozen=True)
class BoxedScene:
    """A whole picture. Boxes are in the upright original's pixels."""

    path: Path
    digest: str
    size: tuple[float, float]
    boxes: np.ndarray  # targets × 4
    labels: tuple[str, ...]  # only so that a rare kind is shown as often as a common one
    # `zoom` is a photo of one subject, which may show little else. Only people's boxes are known to be complete.
    boxed_by: Literal["people", "detector", "zoom"]
    ignored: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))  # neither targets nor background
    group: int = 0
    for_validation: bool = False

    def pixels(self, side: int) -> np.ndarray:
        try:
            return load_photo(self.path, None, side).pixels
        except ImageError as error:
            raise ShipsightError(f"{self.path} changed during training: {error}") from None

    def false_alarms_among(self, boxes: np.ndarray) -> np.ndarray:
        """A mask. A box that is merely loose is none."""
        on_target = overlaps(boxes[:, None], self.boxes).max(1, initial=0) >= _ON_TARGET
        return ~on_target & (shares_inside(boxes, self.ignored).max(1, initial=0) < 0.5) & (sizes_of(boxes) > 2)
