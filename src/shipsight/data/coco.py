"""COCO boxes: one JSON file of images, categories and annotations."""

import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from shipsight.core.errors import ShipsightError, first_invalid
from shipsight.core.files import children, locate, read_bytes, read_text
from shipsight.data.boxes import BoxCollector
from shipsight.data.examples import Dataset, Example, split_named


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Image(_Entry):
    id: str
    file_name: str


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


def find_coco(folder: Path) -> list[Path]:
    places = [folder, *(path for path in children(folder) if path.name.lower() == "annotations" and path.is_dir())]
    files = [path for place in places for path in children(place) if path.suffix.lower() == ".json" and path.is_file()]
    files = [path for path in files if not path.name.startswith("person_keypoints")]
    return [path for path in files if b'"categories"' in (content := read_bytes(path)) and b'"bbox"' in content]


def read_coco(file: Path, images: Path | None = None) -> Dataset:
    try:
        coco = _Coco.model_validate_json(read_text(file))
    except ValidationError as error:
        raise ShipsightError(f"{file} is not a COCO annotation file: {first_invalid(error)}") from None
    part = next((word for word in re.split(r"[\W_]", file.stem) if split_named(word)), "")
    roots = [file.parent, file.parent.parent] if file.parent.name.lower() == "annotations" else [file.parent]
    inside = (part, f"images/{part}", "images", "data", "")
    folders = [images] if images else [root / name for root in roots for name in inside]
    names = {category.id: category.name for category in coco.categories if category.name.strip()}
    photos = {image.id: image.file_name for image in coco.images}
    annotated = {annotation.image_id for annotation in coco.annotations}

    boxes = BoxCollector(file, photos_without_boxes=len(photos.keys() - annotated))
    paths = {key: locate(name, folders) for key, name in photos.items() if key in annotated}
    for key, path in paths.items():
        if path is None:
            boxes.missing(photos[key], file)
    for number, annotation in enumerate(coco.annotations, 1):
        where = f"{file}, annotation {number}"
        if annotation.image_id not in photos or annotation.category_id not in names:
            raise ShipsightError(f"{where}: its image or category is not listed in the file")
        x, y, width, height = annotation.bbox
        if annotation.iscrowd:
            boxes.crowds += 1
        elif path := paths[annotation.image_id]:
            example = Example(path, names[annotation.category_id], split_named(part))
            boxes.add(example, (x, y, x + width, y + height), where)
    return boxes.finish("COCO")
