"""What the box formats share: checking each box, and the size that was recorded with it."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from shipsight.core.boxes import Box
from shipsight.core.errors import ImageError, ShipsightError, Unreadable
from shipsight.core.images import orientation_of
from shipsight.core.orientation import Orientation
from shipsight.core.parallel import map_ahead
from shipsight.core.words import count
from shipsight.data.examples import MIN_BOX_SIDE, AnnotatedImage, LabelledBox, Split
from shipsight.data.readers.listing import Listing
from shipsight.data.readers.names import most_held_out, other_words, split_in

_SAME_SHAPE = 0.02
_OVERHANG = 2  # pixels


def numbers(values: Sequence[object], where: str) -> list[float]:
    try:
        parsed = [float(str(value).replace(",", ".")) for value in values]
    except ValueError:
        parsed = [math.nan]
    if not all(abs(value) < 1e9 for value in parsed):
        raise ShipsightError(f"{where}: a box must be plain numbers, not {' '.join(map(str, values))[:60]!r}")
    return parsed


def box_from(corners: Sequence[object], where: str) -> Box:
    x0, y0, x1, y1 = numbers(corners, where)
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


@dataclass
class Drawn:
    """A photo's boxes as its annotation gives them."""

    path: Path
    size: Sequence[float] = ()  # the width and height that they were drawn at, if that was recorded
    objects: list[LabelledBox] = field(default_factory=list)
    crowds: list[Box] = field(default_factory=list)
    split: Split | None = None
    group: str | None = None
    in_fractions: bool = False
    listed: bool = True

    @property
    def boxes(self) -> list[Box]:
        return [item.box for item in self.objects] + self.crowds

    def fits(self, width: float, height: float) -> bool:
        return all(box[2] <= width + _OVERHANG and box[3] <= height + _OVERHANG for box in self.boxes)

    def moved(self, move: Callable[[Box], Box]) -> AnnotatedImage:
        objects = tuple(LabelledBox(item.label, move(item.box)) for item in self.objects)
        return AnnotatedImage(self.path, objects, tuple(map(move, self.crowds)), self.split, self.group, self.listed)


def add_boxes(listing: Listing, drawn: list[Drawn], form: str, by_label_studio: bool = False) -> Listing:
    """Puts the boxes in the upright photos' pixels, or reports the photos that they can't belong to."""
    measured = list(zip(drawn, map_ahead(_orientation, drawn), strict=True))
    turned = [(item, own) for item, own in measured if isinstance(own, Orientation) and _is_swapped(item, own)]
    # Old tools ignore EXIF and draw on the photo as it is stored. Label Studio records that size, but draws upright.
    upright = by_label_studio or any(not item.fits(*item.size) and item.fits(*own.size) for item, own in turned)
    as_stored, changed = bool(turned) and not upright, Counter[str]()
    for item, own in measured:
        if isinstance(own, Unreadable):
            listing.unreadable.append(own)
        elif own is None or (upright and _is_swapped(item, own)):
            listing.images.append(item.moved(lambda box: box))
        else:
            turn = as_stored and own.tag > 1 and (own.tag < 5 or _is_swapped(item, own))
            frame = own.stored_size if turn else own.size
            across, down = frame if item.in_fractions else (frame[0] / item.size[0], frame[1] / item.size[1])
            if not item.in_fractions and not _has_shape(item.size, frame):
                listing.unreadable.append(_mismatch(item, own, listing.source))
                continue
            changed["labelled with no regard to EXIF"] += turn
            changed["resized after labelling"] += not item.in_fractions and (across, down) != (1, 1)
            listing.images.append(item.moved(partial(_placed, across, down, own if turn else None)))
    title = listing.source.parent if form == "VOC" else listing.source
    listing.notes.append(f"{title}: {_summary(listing, form)}")
    listing.notes += [
        f"{title}: by the recorded size, moved the boxes of {count(number, 'photo')} {cause}."
        for cause, number in (+changed).items()
    ]
    return listing


def _orientation(item: Drawn) -> Orientation | Unreadable | None:
    if not item.boxes or not (item.in_fractions or (item.size and min(item.size) > 0)):
        return None
    try:
        return orientation_of(item.path)
    except ImageError as error:
        return Unreadable(path=str(item.path), error=str(error))


def _has_shape(recorded: Sequence[float], size: tuple[int, int]) -> bool:
    return math.isclose(recorded[0] * size[1], recorded[1] * size[0], rel_tol=_SAME_SHAPE)


def _is_swapped(item: Drawn, own: Orientation) -> bool:
    return not item.in_fractions and not _has_shape(item.size, own.size) and _has_shape(item.size, own.size[::-1])


def _placed(across: float, down: float, turn: Orientation | None, box: Box) -> Box:
    scaled = box[0] * across, box[1] * down, box[2] * across, box[3] * down
    return turn.to_upright(scaled) if turn else scaled


def _mismatch(item: Drawn, own: Orientation, source: Path) -> Unreadable:
    sizes = ["×".join(f"{side:g}" for side in size) for size in (own.size, item.size)]
    error = f"it is {sizes[0]}, but {source} records a size of {sizes[1]}; it was cut or turned after it was labelled"
    return Unreadable(path=str(item.path), error=error)


def _summary(listing: Listing, form: str) -> str:
    crops = [len(image.examples) for image in listing.images]
    left_out = [
        f"{count(number, noun)} {reason}"
        for number, noun, reason in [
            (
                sum(len(image.objects) for image in listing.images) - sum(crops),
                "box",
                f"under {MIN_BOX_SIDE} pixels across",
            ),
            (sum(len(image.crowds) for image in listing.images), "box", "around a crowd"),
            (sum(not (image.objects or image.crowds) for image in listing.images), "photo", "with no box"),
        ]
        if number
    ]
    note = f"{count(sum(crops), form + ' box')} on {count(sum(map(bool, crops)), 'photo')}"
    return f"{note}; naming leaves out {' and '.join(left_out)}." if left_out else f"{note}."


def with_background(drawn: list[Drawn], photos: list[Path]) -> list[Drawn]:
    """Where each photo has its own annotation file, one with nothing in it often has none."""
    annotated, folders = {item.path for item in drawn}, {item.path.parent for item in drawn}
    return drawn + [
        Drawn(photo, listed=False) for photo in photos if photo.parent in folders and photo not in annotated
    ]


@lru_cache(1000)
def held_out_by_folder(annotations: Path, root: Path) -> Split | None:
    """Annotations may be sorted into splits where their photos are not."""
    folders = Path(os.path.relpath(annotations, root)).parts
    split = most_held_out(split_in(name) for name in folders if not other_words(name))
    return None if split == "train" else split
