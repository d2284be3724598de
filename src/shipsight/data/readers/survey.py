"""Everything that is in a folder, before anything is made of it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import is_image_name, marker_of, walk
from shipsight.core.words import some

MAX_FILES = 2_000_000


@dataclass
class Survey:
    root: Path
    photos: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # all the others
    outputs: list[Path] = field(default_factory=list)  # folders that `watch` wrote

    @classmethod
    def of(cls, root: Path) -> Survey:
        survey = cls(root)
        for folder, names in walk(root):
            if marker_of(folder, "watch").exists():
                survey.outputs.append(folder)
            for name in names:
                (survey.photos if is_image_name(name) else survey.files).append(folder / name)
            if len(survey.photos) + len(survey.files) > MAX_FILES:
                raise ShipsightError(f"{root} holds more than the limit of {MAX_FILES:,} files; name a part of it")
        return survey

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def is_output(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.outputs))

    def named(self, paths: Iterable[Path]) -> str:
        """A few, for a message."""
        return some(dict.fromkeys(os.path.relpath(path, self.root) for path in paths))
