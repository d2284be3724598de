"""CUB-200-2011, Stanford Cars and FGVC-Aircraft, in their own layouts and with their official splits."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from shipsight.core.boxes import Box
from shipsight.core.errors import ImageError, ShipsightError, first_line
from shipsight.core.images import image_size
from shipsight.core.text import read_text
from shipsight.core.words import count
from shipsight.data.examples import Dataset, Example, Split
from shipsight.data.readers.photo_finder import PhotoFinder
from shipsight.data.readers.survey import Survey

_AIRCRAFT_BANNER = 20
_CUB_HEAD = {2, 5, 6, 7, 10, 11, 15}  # beak, crown, forehead, eyes, nape and throat
_PART_PAD = 10


def read_public_set(survey: Survey, finder: PhotoFinder) -> Dataset | None:
    """None if the folder holds none of them."""
    for name, marker, reader in _LAYOUTS:
        for file in survey.with_suffix(Path(marker).name):
            if file.match(marker):
                root = file.parents[marker.count("/")]
                try:
                    examples = list(reader(root))
                except (KeyError, ValueError, IndexError, TypeError) as error:
                    raise ShipsightError(f"{root} looks like {name}, but its lists are damaged: {error!r}") from None
                names = [os.path.relpath(example.path, root) for example in examples]
                found = finder.find(names, root / Path(marker).name)
                # One that is not found is reported with the other unreadable photos.
                examples = [
                    replace(item, path=found.get(name, item.path)) for item, name in zip(examples, names, strict=True)
                ]
                return Dataset(examples, [f"{root}: {name}, {count(len(examples), 'photo')} in its official split."])
    return None


def _pairs(file: Path) -> dict[str, str]:
    """Lines of an id and a value, which may hold spaces."""
    return dict(line.strip().split(" ", 1) for line in read_text(file).splitlines() if line.strip())


def _cub(root: Path) -> Iterator[Example]:
    names, labels, is_train = (
        _pairs(root / f"{name}.txt") for name in ("classes", "image_class_labels", "train_test_split")
    )
    boxes, parts = _boxes(root / "bounding_boxes.txt"), _cub_parts(root / "parts/part_locs.txt")
    for key, path in _pairs(root / "images.txt").items():
        marks: tuple[Box | None, ...] = ()
        if key in boxes:
            x, y, width, height = boxes[key]
            marks = ((x, y, x + width, y + height), *parts.get(key, ()))
        yield Example(
            root / "images" / path, names[labels[key]], "train" if is_train[key] == "1" else "test", marks=marks
        )


def _boxes(file: Path) -> dict[str, Box]:
    lines = {key: map(float, line.split()) for key, line in _pairs(file).items()} if file.is_file() else {}
    return {key: (a, b, c, d) for key, (a, b, c, d) in lines.items()}


def _cub_parts(file: Path) -> dict[str, list[Box | None]]:
    """The head and the body, each the bounds of its visible points."""
    points: dict[str, tuple[list, list]] = defaultdict(lambda: ([], []))
    for key, part, x, y, visible in map(str.split, read_text(file).strip().splitlines() if file.is_file() else []):
        if visible == "1":
            points[key][int(part) not in _CUB_HEAD].append((float(x), float(y)))

    def bounds(places: list) -> Box | None:
        if len(places) < 2:
            return None
        xs, ys = zip(*places, strict=True)
        return min(xs) - _PART_PAD, min(ys) - _PART_PAD, max(xs) + _PART_PAD, max(ys) + _PART_PAD

    return {key: list(map(bounds, parts)) for key, parts in points.items()}


def _car_marks(row: dict[str, Any]) -> tuple[Box, ...]:
    corners = [float(row[key]) for key in ("bbox_x1", "bbox_y1", "bbox_x2", "bbox_y2") if key in row]
    return ((corners[0], corners[1], corners[2], corners[3]),) if corners else ()


def _aircraft(root: Path) -> Iterator[Example]:
    parts: dict[str, Split] = {"trainval": "train", "test": "test"}
    boxes = _boxes(root / "images_box.txt")
    for part, split in parts.items():
        for key, variant in _pairs(root / f"images_variant_{part}.txt").items():
            path = root / "images" / f"{key}.jpg"
            try:
                (width, height), marks = image_size(path), (boxes[key],) if key in boxes else ()
                yield Example(path, variant, split, box=(0, 0, width, height - _AIRCRAFT_BANNER), margin=0, marks=marks)
            except ImageError:  # It is reported with the other unreadable photos.
                yield Example(path, variant, split)


def _matlab(file: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        return loadmat(file, simplify_cells=True)
    except Exception as error:  # SciPy raises many types on damaged files.
        raise ShipsightError(f"can't read {file}: {first_line(error)}") from None


def _cars_devkit(root: Path) -> Iterator[Example]:
    names = _matlab(root / "devkit/cars_meta.mat")["class_names"]
    labelled = [root / place / "cars_test_annos_withlabels.mat" for place in ("", "devkit", "..")]
    # The devkit's own test list has no labels.
    files: list[tuple[Split, Path]] = [("test", file) for file in labelled if file.is_file()]
    for split, file in [("train", root / "devkit/cars_train_annos.mat"), *files[:1]]:
        for row in _matlab(file)["annotations"]:
            yield Example(
                root / f"cars_{split}" / row["fname"], str(names[int(row["class"]) - 1]), split, marks=_car_marks(row)
            )


def _cars_single(root: Path) -> Iterator[Example]:
    content = _matlab(root / "cars_annos.mat")
    for row in content["annotations"]:
        name = str(content["class_names"][int(row["class"]) - 1])
        yield Example(root / row["relative_im_path"], name, "test" if row["test"] else "train", marks=_car_marks(row))


_LAYOUTS: list[tuple[str, str, Callable[[Path], Iterator[Example]]]] = [
    ("CUB-200-2011", "image_class_labels.txt", _cub),
    ("FGVC-Aircraft", "images_variant_trainval.txt", _aircraft),
    ("Stanford Cars", "cars_annos.mat", _cars_single),
    ("Stanford Cars", "devkit/cars_meta.mat", _cars_devkit),
]
