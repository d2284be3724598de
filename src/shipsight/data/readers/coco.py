"""COCO boxes: one JSON file of images, categories and annotations."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.core.text import read_text
from shipsight.core.words import count
from shipsight.data.examples import LabelledBox
from shipsight.data.readers.boxes import Drawn, add_boxes, box_from
from shipsight.data.readers.listing import Listing, NothingToRead
from shipsight.data.readers.names import split_in
from shipsight.data.readers.photo_finder import PhotoFinder


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Image(_Entry):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Entry):
    id: str
    name: str


class _Annotation(_Entry):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False


class _Coco(_Entry):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def is_coco(content: bytes) -> bool:
    return b'"categories"' in content and (b'"bbox"' in content or b'"annotations"' in content)


def read_coco(file: Path, finder: PhotoFinder) -> Listing:
    text = read_text(file)
    if '"segments_info"' in text:
        raise NothingToRead(file, "holds panoptic segments, not boxes")
    try:
        coco = _Coco.model_validate_json(text)
    except ValidationError as error:
        raise ShipsightError(f"{file} is not a COCO annotation file: {first_invalid(error)}") from None
    names = {category.id: category.name for category in coco.categories if category.name.strip()}
    recorded = {image.id: image for image in coco.images}
    if len(recorded) < len(coco.images):
        raise ShipsightError(f"{file} gives two images one id, so there is no telling whose a box is")
    found = finder.find((image.file_name for image in coco.images), file)
    drawn = {
        key: Drawn(found[image.file_name], (image.width or 0, image.height or 0))
        for key, image in recorded.items()
        if image.file_name in found
    }
    listing, lost = Listing(source=file, implied=split_in(file.stem)), {}
    # CVAT calls every mask a crowd.
    all_masks = all(annotation.iscrowd for annotation in coco.annotations)
    for number, annotation in enumerate(coco.annotations, 1):
        where = f"{file}, annotation {number}"
        if annotation.image_id not in recorded or annotation.category_id not in names:
            raise ShipsightError(f"{where}: its image or category is not listed in the file")
        x, y, width, height = annotation.bbox
        box = box_from((x, y, x + width, y + height), where)
        if annotation.image_id not in drawn:
            lost[annotation.image_id] = recorded[annotation.image_id].file_name
        elif annotation.iscrowd and not all_masks:
            drawn[annotation.image_id].crowds.append(box)
        else:
            drawn[annotation.image_id].objects.append(LabelledBox(names[annotation.category_id], box))
    for name in lost.values():
        listing.missing(name, str(file))
    add_boxes(listing, list(drawn.values()), "COCO", by_label_studio='"Label Studio"' in text)
    if all_masks and coco.annotations:
        listing.notes.append(f"{file} marks every object as a crowd, as CVAT does with masks, so each counts as one.")
    if empty := len(recorded) - len(drawn) - len(lost):
        listing.notes.append(f"{file}: did not find {count(empty, 'photo')} with no box.")
    return listing
