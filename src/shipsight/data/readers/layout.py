"""What a folder's place and name say of the photos in it: their split, and perhaps their class."""

import os
from functools import cache
from pathlib import Path

from shipsight.core.files import children, images_under
from shipsight.data.examples import Split
from shipsight.data.readers.cells import TABLE_SUFFIXES
from shipsight.data.readers.names import (
    folder_split,
    holds_derived_pictures,
    holds_labels,
    holds_photos,
    means_no_class,
    other_words,
    split_in,
    words_of,
)


class Layout:
    def __init__(self, *roots: Path) -> None:
        self._roots = roots
        self._subfolders = cache(_subfolders_with_photos)
        self.split_of = cache(self._split_of)
        self.class_of = cache(self._class_of)

    def _split_of(self, folder: Path) -> Split | None:
        """The innermost one below a root."""
        if not self._is_below_root(folder):
            return None
        return self._own_split(folder) or self.split_of(folder.parent)

    def _class_of(self, folder: Path) -> Path | None:
        """The outermost folder below the first root that is no split and no mere container."""
        if not self._is_below_root(folder):
            return None
        names = folder.relative_to(self._roots[0]).parts
        if any(holds_derived_pictures(name) or means_no_class(name) for name in names):
            return None
        outer = self.class_of(folder.parent)
        return outer or (None if self._own_split(folder) or self._is_container(folder) else folder)

    def _is_below_root(self, folder: Path) -> bool:
        return any(root in folder.parents for root in self._roots)

    def _is_container(self, folder: Path) -> bool:
        # Unzipping often adds a level, which repeats the name above it or has the splits or tables inside.
        inside, alone = self._subfolders(folder), len(self._subfolders(folder.parent)) == 1
        if holds_photos(folder.name) or (inside and folder.name == folder.absolute().parent.name):
            return True
        if alone and inside[1:] and any(_describes_a_set(path) for path in children(folder) if path not in inside):
            return True
        return any(
            self._subfolders(each)
            if self._own_split(each)
            else alone and any(map(self._own_split, self._subfolders(each)))
            for each in inside
        )

    def _own_split(self, folder: Path) -> Split | None:
        """`seg_test` is a split, but a `training ship` is a class, and so is a `train` among buses."""
        if not (split := split_in(folder.name)):
            return None
        siblings = {path.name: split_in(path.name) for path in self._subfolders(folder.parent)}
        classes = {name for name in siblings if not siblings[name] and not holds_photos(name)}
        inside, more = {path.name for path in self._subfolders(folder)}, other_words(folder.name)
        if split == "train" and classes and not inside and (more or words_of(folder.name) == ("train",)):
            return None
        return split if inside & classes else folder_split(folder.name, siblings)


def _describes_a_set(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES or (path.suffix.lower() == ".txt" and bool(split_in(path.stem)))


def _subfolders_with_photos(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir() and any(images_under(path))]


def folder_above_labels(folder: Path) -> Path:
    """A folder named `annotations` or `labels` belongs to the one above it."""
    return Path(os.path.normpath(folder / "..")) if holds_labels(folder.resolve().name) else folder
