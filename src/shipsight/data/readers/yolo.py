"""YOLO boxes, poses and polygons: a text file for each photo."""

import os
import re
from functools import cache
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import children
from shipsight.core.text import first_bytes, read_text
from shipsight.data.examples import LabelledBox, Split
from shipsight.data.labels import label_key
from shipsight.data.readers.boxes import Drawn, add_boxes, box_from, held_out_by_folder, numbers, with_background
from shipsight.data.readers.listing import Listing, disagreement
from shipsight.data.readers.names import holds_labels
from shipsight.data.readers.photo_finder import PhotoFinder
from shipsight.data.readers.yolo_config import YoloConfig, is_name_list, is_yolo_config

_ROW = re.compile(rb"\s*\d+(\.0*)?([ \t]+[-.\d][\d.,eE+-]*){4}")
_FOLDERS_ABOVE = 2


def find_label_files(texts: list[Path], photos: list[Path]) -> list[Path]:
    """Text files that hold YOLO rows, and then also any that bear a photo's name."""
    texts, stems = [path for path in texts if not is_name_list(path)], {photo.stem for photo in photos}
    with_rows = {path for path in texts if _ROW.match(first_bytes(path))}
    # Any two signs will do: a log of numbers among class folders has only one.
    in_use = any((path in with_rows) + (path.stem in stems) + holds_labels(path.parent.name) > 1 for path in texts)
    return [path for path in texts if path in with_rows or path.stem in stems] if in_use else []


def read_yolo(files: list[Path], configs: list[YoloConfig], root: Path, finder: PhotoFinder) -> Listing:
    """`configs` are all that may apply. Where a YAML file at the root lists photos, they may lie outside it."""
    described = [config for config in configs if config.settings and config.path.is_relative_to(root)]
    listing = Listing(source=(described or configs)[0].path, placed=False)
    splits = _splits(described, finder, listing)
    photos = finder.find_beside(files, root)
    known = {photo.resolve(): photo for photo in photos.values()}
    for photo in splits.keys() - known.keys():
        photos[_usual_label_file(photo)] = splits[photo][0]
    names_for = cache(lambda folder: _configs_for(folder, configs))
    drawn = []
    for file in dict.fromkeys([*files, *sorted(photos)]):
        listed = os.path.isfile(file)  # noqa: PTH113
        objects = _objects(file, names_for(file.parent)) if listed else []
        if file in photos:
            _, stated = splits.get(photos[file].resolve(), (None, None))
            split = stated or held_out_by_folder(file.parent, root)
            drawn.append(Drawn(photos[file], (), objects, split=split, in_fractions=True, listed=listed))
        elif objects:
            listing.missing(file.stem, str(file))
    return add_boxes(listing, with_background(drawn, finder.photos if files else []), "YOLO")


def configs_above(folder: Path) -> list[Path]:
    """One split of a set can be named alone."""
    for above in folder.resolve().parents[:_FOLDERS_ABOVE]:
        if found := [path for path in children(above) if path.is_file() and is_yolo_config(path)]:
            return found
    return []


def _splits(configs: list[YoloConfig], finder: PhotoFinder, listing: Listing) -> dict[Path, tuple[Path, Split]]:
    """By each photo's real path: its path as listed, and its split."""
    splits: dict[Path, tuple[Path, Split]] = {}
    for config in configs:
        for photo, split in config.splits(finder, listing.notes).items():
            if splits.setdefault(photo.resolve(), (photo, split))[1] != split and config is not configs[0]:
                raise disagreement(configs[0].path, config.path, f"the split of {photo}")
    return splits


def _configs_for(folder: Path, configs: list[YoloConfig]) -> list[YoloConfig]:
    """Those in the folder or above it. LabelImg leaves a list in each folder, so only the nearest list counts."""
    above = [config for config in configs if folder.resolve().is_relative_to(config.path.parent.resolve())] or configs
    lists = sorted(
        (config for config in above if not config.settings), key=lambda config: len(config.path.resolve().parts)
    )
    return [config for config in above if config.settings] + lists[-1:]


def _objects(file: Path, configs: list[YoloConfig]) -> list[LabelledBox]:
    objects, has_points = [], any("kpt_shape" in config.settings for config in configs)
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if row := line.split():
            where = f"{file}, line {number}"
            index, *values = numbers(row, where)
            names = [(name, config.path) for config in configs if (name := config.name_of(index))]
            if not names:
                raise ShipsightError(f"{where}: class {row[0]} has no name in {configs[0].path}")
            if other := next((path for name, path in names if label_key(name) != label_key(names[0][0])), None):
                raise disagreement(names[0][1], other, f"the name of class {row[0]}")
            objects.append(
                LabelledBox(names[0][0], box_from(_corners(values[:4] if has_points else values, where), where))
            )
    return objects


def _usual_label_file(photo: Path) -> Path:
    parts = list(photo.with_suffix(".txt").parts)
    if "images" in parts and not os.path.isfile(Path(*parts)):  # noqa: PTH113
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _corners(values: list[float], where: str) -> tuple[float, float, float, float]:
    if any(abs(value - 0.5) > 1 for value in values):
        raise ShipsightError(
            f"{where}: YOLO coordinates must be fractions of the picture, from 0 to 1; "
            "poses need `kpt_shape` in data.yaml"
        )
    if len(values) in (4, 5):  # A detector's output ends with its confidence.
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        raise ShipsightError(f"{where}: expected a class and then a box (4 numbers) or a polygon's points")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
