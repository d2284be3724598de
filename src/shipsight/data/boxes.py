"""What the box formats share: checking each box and reporting what was left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.words import count
from shipsight.data.examples import Dataset, Example

MIN_BOX_SIDE = 8


def numbers(values: Sequence[object], where: str) -> list[float]:
    try:
        parsed = [float(str(value)) for value in values]
    except ValueError:
        parsed = [math.nan]
    if not all(map(math.isfinite, parsed)):
        raise ShipsightError(f"{where}: a box must be plain numbers, not {' '.join(map(str, values))[:60]!r}")
    return parsed


@dataclass
class BoxCollector:
    source: Path
    examples: list[Example] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)
    tiny: int = 0
    crowds: int = 0
    photos_without_boxes: int = 0

    def add(self, example: Example, corners: Sequence[object], where: str) -> None:
        x0, y0, x1, y1 = numbers(corners, where)
        (x0, x1), (y0, y1) = sorted((x0, x1)), sorted((y0, y1))
        if min(x1 - x0, y1 - y0) < MIN_BOX_SIDE:
            self.tiny += 1
        else:
            self.examples.append(replace(example, box=(x0, y0, x1, y1)))

    def missing(self, name: str, named_in: Path) -> None:
        error = f"no such file (named in {named_in}); if it is in another folder, name that with --images DIR"
        self.unreadable.append(Unreadable(path=name, error=error))

    def finish(self, form: str) -> Dataset:
        photos = len({example.path for example in self.examples})
        note = f"{self.source}: {count(len(self.examples), form + ' box')} on {count(photos, 'photo')}"
        left_out = [
            f"{count(number, noun)} {reason}"
            for number, noun, reason in [
                (self.tiny, "box", f"under {MIN_BOX_SIDE} pixels across"),
                (self.crowds, "box", "around a crowd"),
                (self.photos_without_boxes, "photo", "with no box"),
            ]
            if number
        ]
        note += f"; left out {' and '.join(left_out)}." if left_out else "."
        return Dataset(self.examples, [note], self.unreadable)
