"""What every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from shipsight.core.boxes import Box
from shipsight.core.errors import Unreadable
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.data.labels import UNNAMED

Split = Literal["train", "val", "test"]

MIN_BOX_SIDE = 8


@dataclass(frozen=True, slots=True)
class Example:
    path: Path
    label: str
    split: Split | None = None  # None where its source has no splits
    group: str | None = None
    box: Box | None = None  # in the upright picture's pixels
    margin: float = 0.05  # kept around a box, as annotators often clip masts and bows
    marks: tuple[Box | None, ...] = ()  # the object and its parts, where a benchmark marks them but cuts nothing out

    @property
    def marked(self) -> tuple[Box | None, ...]:
        """The object's box and then its parts', as far as they are known."""
        return self.marks or ((self.box,) if self.box and self.margin else ())

    @property
    def region(self) -> Box | None:
        """What to cut from the picture."""
        if self.box is None:
            return None
        x0, y0, x1, y1 = self.box
        across, down = self.margin * (x1 - x0), self.margin * (y1 - y0)
        return x0 - across, y0 - down, x1 + across, y1 + down

    @property
    def crop(self) -> Crop:
        return Crop(self.path, self.region)


class LabelledBox(NamedTuple):
    label: str
    box: Box


@dataclass(frozen=True, slots=True)
class AnnotatedImage:
    """A picture with all of its boxes, in upright pixels. With none, it shows only background."""

    path: Path
    objects: tuple[LabelledBox, ...] = ()
    crowds: tuple[Box, ...] = ()  # neither single objects nor background
    split: Split | None = None
    group: str | None = None
    listed: bool = True  # False if it only lies among annotated photos

    @property
    def examples(self) -> list[Example]:
        """A crop of each object that is large enough to name."""
        large = (
            item for item in self.objects if min(item.box[2] - item.box[0], item.box[3] - item.box[1]) >= MIN_BOX_SIDE
        )
        return [
            Example(self.path, item.label, self.split, self.group, item.box) for item in large if item.label != UNNAMED
        ]


@dataclass
class Dataset:
    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was used and what was left out, a line each
    unreadable: list[Unreadable] = field(default_factory=list)
    images: list[AnnotatedImage] = field(default_factory=list)  # those that came with boxes

    @property
    def entries(self) -> list[Example | AnnotatedImage]:
        return [*self.examples, *self.images]

    def extend(self, other: Dataset) -> None:
        self.examples += other.examples
        self.images += other.images
        self.notes += other.notes
        self.unreadable += other.unreadable


Sources = StrPath | Sequence[StrPath] | Dataset
