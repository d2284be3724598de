"""YOLO boxes and polygons: a text file per photo, and class names in data.yaml or classes.txt."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from shipsight.core.errors import ImageError, ShipsightError, Unreadable, first_line
from shipsight.core.files import children, images_under, read_bytes, read_text
from shipsight.core.images import image_size
from shipsight.data.boxes import BoxCollector, numbers
from shipsight.data.examples import Dataset, Example, Split, split_named

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")


def find_yolo(folder: Path) -> Path | None:
    """The file that names a folder's YOLO classes."""
    configs = [path for path in children(folder) if path.suffix.lower() in YAML_SUFFIXES]
    configs = sorted((path for path in configs if b"names:" in read_bytes(path)), key=lambda path: path.stem != "data")
    configs += [folder / name for name in _NAME_LISTS if (folder / name).is_file()]
    return configs[0] if configs and any(_label_file(photo).is_file() for photo in images_under(folder)) else None


def read_yolo(config: Path, within: Path | None = None) -> Dataset:
    """Reads the set that `config` describes, or just its part `within` one folder."""
    settings = _settings(config)
    listed = settings["names"]
    names = listed if isinstance(listed, dict) else {str(index): name for index, name in enumerate(listed)}
    boxes = BoxCollector(within or config)
    for photo, split in _photos(config, settings, within):
        label_file = _label_file(photo)
        lines = read_text(label_file).splitlines() if label_file.is_file() else []
        rows = [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
        if not rows:
            boxes.photos_without_boxes += 1
            continue
        try:
            width, height = image_size(photo)
        except ImageError as error:
            boxes.unreadable.append(Unreadable(path=str(photo), error=str(error)))
            continue
        for number, row in rows:
            where = f"{label_file}, line {number}"
            index, *values = numbers(row, where)
            name = names.get(f"{index:g}")
            if not isinstance(name, str) or not name.strip() or re.search("[\ud800-\udfff]", name):
                raise ShipsightError(f"{where}: class {row[0]} has no name in {config}")
            x0, y0, x1, y1 = _corners(values, where)
            boxes.add(Example(photo, name, split), (x0 * width, y0 * height, x1 * width, y1 * height), where)
    return boxes.finish("YOLO")


def _settings(config: Path) -> dict[str, Any]:
    if config.suffix.lower() not in YAML_SUFFIXES:
        return {"names": [line.strip() for line in read_text(config).splitlines()]}
    try:
        # BaseLoader builds only strings, lists and dicts, so classes named `no` or `007` keep their text.
        settings = yaml.load(read_text(config), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ShipsightError(f"{config} is not valid YAML: {first_line(error)}") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("names"), list | dict):
        raise ShipsightError(f"{config} has no list of class `names`")
    return settings


def _photos(config: Path, settings: dict[str, Any], within: Path | None) -> Iterator[tuple[Path, Split | None]]:
    root = config.parent.parent if config.parent.name == "labels" else config.parent
    places = [
        (str(place), split)
        for key, value in settings.items()
        if value and value != "null" and (split := split_named(key))
        for place in (value if isinstance(value, list) else [value])
    ]
    if within or not places:
        for photo in images_under(within or root):
            folders = photo.relative_to(within or root).parts[:-1]
            yield photo, next(filter(None, map(split_named, folders)), None)
        return
    # Sets without a validation part often point `val` at the training folder.
    taken = set()
    for place, split in sorted(places, key=lambda pair: ("train", "val", "test").index(pair[1])):
        found = _find(place, root, str(settings.get("path", "")))
        if found is None and split == "train":
            raise ShipsightError(f"{config}: the training photos '{place}' were not found")
        if found is None or found in taken:
            continue
        taken.add(found)
        if found.is_dir():
            yield from ((photo, split) for photo in images_under(found))
        else:
            lines = filter(None, map(str.strip, read_text(found).splitlines()))
            yield from ((_find(line, root, str(found.parent)) or root / line, split) for line in lines)


def _find(place: str, root: Path, base: str) -> Path | None:
    """Exports carry the paths of the machine that made them, so the end of a path is tried beside the config."""
    path = Path(place.replace("\\", "/"))
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    tails = [root.joinpath(*parts[start:]) for start in range(max(1, len(parts) - 1))]
    candidates = [*tails[:1], root / base / path, root / path, *tails[1:]]
    # Unlike Path.exists, this answers False for a name that is too long.
    return next((candidate for candidate in candidates if os.path.exists(candidate)), None)  # noqa: PTH110


def _label_file(photo: Path) -> Path:
    parts = list(photo.with_suffix(".txt").parts)
    if "images" in parts and not Path(*parts).is_file():
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _corners(values: list[float], where: str) -> tuple[float, float, float, float]:
    if any(abs(value - 0.5) > 1 for value in values):
        raise ShipsightError(f"{where}: YOLO coordinates must be fractions of the picture, from 0 to 1")
    if len(values) in (4, 5):  # A detector's output ends with its confidence.
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        raise ShipsightError(f"{where}: expected a class and then a box (4 numbers) or a polygon's points")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
