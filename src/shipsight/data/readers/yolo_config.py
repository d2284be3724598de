"""What names a YOLO set's classes and splits: data.yaml, or a list such as classes.txt."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.files import images_under, is_image_name
from shipsight.core.text import read_bytes, read_text
from shipsight.data.examples import Split
from shipsight.data.readers.layout import folder_above_labels
from shipsight.data.readers.lists import read_list
from shipsight.data.readers.names import other_words, split_in
from shipsight.data.readers.photo_finder import PhotoFinder

YAML_SUFFIXES = (".yaml", ".yml")


def is_name_list(path: Path) -> bool:
    return path.name.lower() == "classes.txt" or path.suffix.lower() in (".names", ".labels")


def is_yolo_config(path: Path) -> bool:
    return is_name_list(path) or (path.suffix.lower() in YAML_SUFFIXES and b"names:" in read_bytes(path))


@dataclass(frozen=True)
class YoloConfig:
    path: Path
    names: dict[str, Any]  # by index, as text
    settings: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> YoloConfig:
        if is_name_list(path):
            return cls(path, {str(at): line.strip() for at, line in enumerate(read_text(path).splitlines())}, {})
        try:
            # BaseLoader builds only strings, lists and dicts, so classes named `no` or `007` keep their text.
            settings = yaml.load(read_text(path), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise ShipsightError(f"{path} is not valid YAML: {first_line(error)}") from None
        if not isinstance(settings, dict) or not isinstance(listed := settings.get("names"), list | dict):
            raise ShipsightError(f"{path} has no list of class `names`")
        return cls(
            path,
            listed if isinstance(listed, dict) else dict(zip(map(str, range(len(listed))), listed, strict=True)),
            settings,
        )

    def name_of(self, index: float) -> str | None:
        name = self.names.get(f"{index:g}")
        return name if isinstance(name, str) and name.strip() and not re.search("[\ud800-\udfff]", name) else None

    def splits(self, finder: PhotoFinder, notes: list[str]) -> dict[Path, Split]:
        """The photos that it lists. Sets with no validation part often point `val` at the training folder."""
        places = [
            (split, str(place))
            for key, value in self.settings.items()
            if value and value != "null" and not other_words(key) and (split := split_in(key))
            for place in (value if isinstance(value, list) else [value])
        ]
        photos: dict[Path, Split] = {}
        training = set()
        for split, place in sorted(places, key=lambda pair: ("train", "val", "test").index(pair[0])):
            found = self._find(place)
            if found is None and split == "train":
                raise ShipsightError(f"{self.path}: the training photos '{place}' were not found")
            if found is None:
                notes.append(f"{self.path}: its {split} photos '{place}' were not found.")
            elif found not in training:
                training.update([found] * (split == "train"))
                photos |= dict.fromkeys(_photos_at(found, finder, notes), split)
        return photos

    def _find(self, place: str) -> Path | None:
        """Exports carry the paths of the machine that made them, so the end of a path is tried beside the config."""
        root, path = folder_above_labels(self.path.parent), Path(place.replace("\\", "/"))
        parts = [part for part in path.parts if part not in ("..", path.anchor)]
        tails = [root.joinpath(*parts[start:]) for start in range(max(1, len(parts) - 1))]
        candidates = [*tails[:1], root / str(self.settings.get("path", "")) / path, root / path, *tails[1:]]
        # Unlike Path.exists, this answers False for a name that is too long.
        return next(filter(os.path.exists, candidates), None)


def _photos_at(place: Path, finder: PhotoFinder, notes: list[str]) -> Iterable[Path]:
    if place.is_dir():
        return images_under(place)
    if is_image_name(place.name):
        return [place]
    listing = read_list(place, finder)
    notes += listing.notes
    return [example.path for example in listing.examples]
