"""What `predict --detect` can write beside its answers: marked pictures, and a data set of its boxes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from PIL import Image

from shipsight.core.errors import Unreadable
from shipsight.core.files import StrPath
from shipsight.core.outputs import NewNames, check_folder, claim_folder, write_whole
from shipsight.core.words import confidence, flag
from shipsight.data.examples import LabelledBox
from shipsight.data.labels import UNNAMED
from shipsight.data.writers import BoxWriter, CocoWriter, YoloWriter
from shipsight.inference.answers import Scene, Vessel
from shipsight.inference.scenes import Searched
from shipsight.reports.marks import Mark, draw_mark
from shipsight.reports.pictures import encoded, fitted

_DRAWN_SIDE = 1920


def caption(vessel: Vessel) -> str:
    """A speck gets only its box, which a tag would bury."""
    return (
        "" if vessel.label is None else flag(vessel.unknown_reason) or f"{vessel.label} {confidence(vessel.confidence)}"
    )


def marked(searched: Searched, side: int = _DRAWN_SIDE) -> Image.Image:
    photo, scene = searched
    pixels, size = np.array(fitted(photo.pixels, side)), np.tile(photo.region[2:], 2)
    for vessel in reversed(scene.vessels):
        # A label that is the model's only one says nothing.
        text = caption(vessel) if len(vessel.top) != 1 or vessel.unknown else ""
        draw_mark(pixels, Mark(np.array(vessel.box) / size, text, vessel.unknown))
    return Image.fromarray(pixels)


def written(
    results: Iterable[Searched | Unreadable],
    classes: list[str],
    draw: StrPath | None,
    yolo: StrPath | None,
    coco: StrPath | None,
) -> Iterator[Scene | Unreadable]:
    """The folders are checked at once, and written as the results are taken."""
    if draw:
        check_folder(Path(draw), "predict")
    writers: list[BoxWriter] = [
        kind(Path(folder), [*classes, *[UNNAMED] * (len(classes) > 1)])
        for kind, folder in [(YoloWriter, yolo), (CocoWriter, coco)]
        if folder
    ]

    def stream() -> Iterator[Scene | Unreadable]:
        names = NewNames()
        with ExitStack() as stack:
            for writer in writers:
                stack.enter_context(closing(writer))
            for item in results:
                if isinstance(item, Searched):
                    _write(item, names.after(item.scene.path), Path(draw) if draw else None, writers)
                yield item if isinstance(item, Unreadable) else item.scene

    return stream()


def _write(searched: Searched, name: str, draw: Path | None, writers: list[BoxWriter]) -> None:
    photo, scene = searched
    if draw:
        claim_folder(draw, "predict")
        write_whole(draw / f"{name}.jpg", encoded(marked(searched), quality=90), durable=False)
    if not writers:
        return
    if scene.path:
        file, content, size = name + Path(scene.path).suffix, Path(scene.path).read_bytes(), photo.region[2:]
    else:
        picture = Image.fromarray(photo.pixels).resize([int(side) for side in photo.region[2:]])
        file, content, size = f"{name}.png", encoded(picture, "PNG"), picture.size
    boxes = [LabelledBox(vessel.label or UNNAMED, vessel.box) for vessel in scene.vessels if vessel.box]
    for writer in writers:
        writer.add(file, content, size, boxes)
