"""Writes photos and boxes as a YOLO or COCO data set, for correcting in a labelling tool."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import yaml

from shipsight.core.errors import ShipsightError
from shipsight.core.outputs import check_writable, write_whole
from shipsight.data.examples import LabelledBox


class BoxWriter(ABC):
    def __init__(self, folder: Path, classes: list[str]) -> None:
        # Not even a folder of our own is written again: by then it may hold a person's corrections.
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise ShipsightError(f"{folder} is not empty, and may hold corrected boxes; name a new folder")
        check_writable(folder / "images")
        self._folder, self._classes, self._photos = folder, classes, 0

    def add(self, file: str, content: bytes, size: Sequence[float], boxes: list[LabelledBox]) -> None:
        """`size` and the boxes are in the upright photo's pixels."""
        self._write(f"images/{file}", content)
        self._photos += 1
        self._annotate(file, size, boxes)

    def close(self) -> None:
        if self._photos:
            self._describe()

    def _write(self, name: str, content: bytes) -> None:
        write_whole(self._folder / name, content, durable=False)

    @abstractmethod
    def _annotate(self, file: str, size: Sequence[float], boxes: list[LabelledBox]) -> None: ...

    @abstractmethod
    def _describe(self) -> None: ...


class YoloWriter(BoxWriter):
    def _annotate(self, file: str, size: Sequence[float], boxes: list[LabelledBox]) -> None:
        (width, height), lines = size, []
        for label, (x0, y0, x1, y1) in boxes:
            shares = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
            lines.append(f"{self._classes.index(label)} {' '.join(f'{share:.6f}' for share in shares)}\n")
        self._write(f"labels/{Path(file).stem}.txt", "".join(lines).encode())

    def _describe(self) -> None:
        config = {"train": "images", "val": "images", "names": self._classes}  # YOLO's trainers insist on a `val`.
        self._write("data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode())
        self._write("labels/classes.txt", "".join(f"{name}\n" for name in self._classes).encode())


class CocoWriter(BoxWriter):
    def __init__(self, folder: Path, classes: list[str]) -> None:
        super().__init__(folder, classes)
        self._images: list[dict[str, object]] = []
        self._annotations: list[dict[str, object]] = []

    def _annotate(self, file: str, size: Sequence[float], boxes: list[LabelledBox]) -> None:
        self._images.append({"id": self._photos, "file_name": file, "width": int(size[0]), "height": int(size[1])})
        for label, box in boxes:
            number, category = len(self._annotations) + 1, self._classes.index(label) + 1
            self._annotations.append(coco_annotation(number, self._photos, category, box))

    def _describe(self) -> None:
        categories = [{"id": number, "name": name} for number, name in enumerate(self._classes, 1)]
        parts = {"images": self._images, "categories": categories, "annotations": self._annotations}
        self._write("annotations.json", json.dumps(parts).encode())


def coco_annotation(number: int, image: int, category: int, box: Sequence[float], **more: object) -> dict[str, object]:
    x0, y0, x1, y1 = box
    bbox = [round(float(value), 2) for value in (x0, y0, x1 - x0, y1 - y0)]
    keys = {"id": number, "image_id": image, "category_id": category, "bbox": bbox, "area": bbox[2] * bbox[3]}
    return keys | {"iscrowd": 0} | more
