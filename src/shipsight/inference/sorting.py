"""Copies photos into a folder for each class, and one for those that are in doubt."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.files import images_under
from shipsight.core.outputs import NewNames, claim_folder, write_whole
from shipsight.inference.answers import Answer
from shipsight.model.metadata import Metadata

DOUBTFUL = "unsorted"  # `train` takes a folder of this name for no class.
_UNSAFE = re.compile(r"""[\x00-\x1f/\\:*?"<>|]|^[.~]|[. ]$""")


def least_sorted(metadata: Metadata) -> float:
    """The confidence from which left-out photos were 95% right. Where they couldn't show one, 95% itself."""
    return next((trust.confidence for trust in metadata.training.trust[:1] if trust.confidence), 0.95)


class Sorter:
    def __init__(self, folder: Path, classes: list[str], least: float) -> None:
        if not 0 <= least <= 1:
            raise ShipsightError(f"the least confidence is from 0 to 1, such as 0.9; got {least}")
        claim_folder(folder, "sort")
        self._folder, self._least, self._real = folder, least, folder.resolve()
        folders, self._names = NewNames([DOUBTFUL]), NewNames(path.stem for path in images_under(folder))
        self._folders = {name: folders.like(_UNSAFE.sub("_", name[:60])) for name in classes}
        self._earlier: dict[int, list[Path]] = defaultdict(list)
        for path in images_under(folder):
            self._earlier[path.stat().st_size].append(path)

    def holds(self, path: str | None) -> bool:
        return path is not None and Path(path).resolve().is_relative_to(self._real)

    def sort(self, answers: Iterable[Answer]) -> Iterator[Answer]:
        """A photo that an earlier run copied is left where it is now, as a person may have moved it."""
        for answer in answers:
            if answer.path is None:
                raise ShipsightError("only photos that are files can be sorted")
            photo = Path(answer.path)
            if not isinstance(answer, Unreadable) and not self._has(photo):
                sure = not answer.unknown and answer.confidence >= self._least
                name = self._names.after(answer.path) + photo.suffix
                copy = self._folder / (self._folders[answer.label] if sure else DOUBTFUL) / name
                write_whole(copy, photo.read_bytes(), durable=False)
            yield answer

    def _has(self, photo: Path) -> bool:
        return any(filecmp.cmp(photo, copy, shallow=False) for copy in self._earlier[photo.stat().st_size])
