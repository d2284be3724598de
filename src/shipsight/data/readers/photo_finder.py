"""Finds a photo from a path that was recorded on another machine, in another folder or without its suffix."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from shipsight.core.errors import ShipsightError
from shipsight.core.files import children, images_under, is_image_name, shared_depth
from shipsight.data.examples import Split
from shipsight.data.readers.names import (
    folder_split,
    holds_derived_pictures,
    holds_labels,
    holds_photos,
    other_words,
    split_in,
    words_of,
)
from shipsight.data.readers.survey import MAX_FILES

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio adds one to each file.

Place = tuple[str, ...]


class PhotoFinder:
    def __init__(self, root: Path, photos: list[Path] | None = None, only_here: bool = False) -> None:
        """Searches below `root`, whose `photos` may be known. Unless `only_here`, a file's folder comes first."""
        self.root, self._photos, self._only_here = root, photos, only_here

    @cached_property
    def photos(self) -> list[Path]:
        found = self._photos or []
        if self._photos is None:
            with suppress(PermissionError):
                found.extend(islice(images_under(self.root), MAX_FILES))
        return found

    @cached_property
    def _index(self) -> _Index:
        return _Index(self.photos)

    def find(self, recorded: Iterable[str], source: Path, search: bool = True) -> dict[str, Path]:
        """The photo for each path that `source` records, where there is one. Without `search`, only as it stands."""
        paths = {text: PurePosixPath(text.replace("\\", "/")) for text in recorded}
        bases = [self.root] if self._only_here else list(dict.fromkeys([source.parent, self.root]))
        # Unlike Path.is_file, this answers False for a name that is too long.
        exact = {
            text: next(filter(os.path.isfile, (base / path for base in bases)), None) for text, path in paths.items()
        }
        respelt = cache(lambda folder: spelt_from(self.root, folder))
        found = {text: respelt(photo.parent) / photo.name for text, photo in exact.items() if photo}
        # Where a recorded folder has turned up, the rest of its photos are there or nowhere.
        anchors = {paths[text].parent: photo.parent for text, photo in found.items()}
        index_of = cache(lambda folder: _Index(filter(lambda path: is_image_name(path.name), children(folder))))
        claims = defaultdict(list)
        for text, path in paths.items():
            if text not in found and (search or self._only_here):
                index = index_of(anchors[path.parent]) if path.parent in anchors else self._index
                if match := index.best(_without_address(path), source):
                    claims[match[1]].append((match[0], text))
        taken = set(found.values())
        # A photo whose folder or suffix was not as recorded can't stand for two entries.
        for photo, rivals in claims.items():
            top_rank = max(rivals)[0]
            best = [text for rank, text in rivals if rank == top_rank]
            if photo not in taken and len({_key(str(paths[text])) for text in best}) == 1:
                found |= dict.fromkeys(best, photo)
        return _within_split(found, exact, _split_of(source))

    def find_beside(self, files: list[Path], root: Path) -> dict[Path, Path]:
        """The photo for each annotation file that bears its name."""
        names = {os.path.relpath(file.with_suffix(""), root): file for file in files}
        return {names[name]: photo for name, photo in self.find(names, root / "_").items()}


def spelt_from(root: Path, folder: Path) -> Path:
    """As a walk from the root would come to it, if it lies there. One photo then has one path."""
    if folder.is_relative_to(root) and ".." not in folder.relative_to(root).parts:
        return folder
    real = folder.resolve()
    return root / real.relative_to(root.resolve()) if real.is_relative_to(root.resolve()) else folder


class _Index:
    def __init__(self, photos: Iterable[Path]) -> None:
        self._by_name: dict[tuple[str, Place], list[Path]] = defaultdict(list)
        self._tails: set[Place] = set()
        self._place = cache(lambda folder: _place(folder.parts))
        for photo in photos:
            place = self._place(photo.parent)
            for name in {_key(photo.name), _key(photo.stem)}:
                for last in {place[-1:], ()}:
                    self._by_name[name, last].append(photo)
            self._tails.update(place[start:] for start in range(len(place)))

    def best(self, path: PurePosixPath, source: Path) -> tuple[tuple[int, ...], Path] | None:
        """It must lie in as much of the recorded folder as exists: a lost tug/1.jpg is not ferry/1.jpg."""
        place = _place(path.parent.parts)
        tail = next((place[start:] for start in range(len(place)) if place[start:] in self._tails), ())
        names = [path.name, _UPLOAD_PREFIX.sub("", path.name), *[path.stem] * is_image_name(path.name)]
        for spelling, name in enumerate(names):
            candidates = self._by_name.get((_key(name), tail[-1:]), ())
            ranked = [
                ((-spelling, len(tail), *_fit(photo.parent, path.parent, source)), photo)
                for photo in candidates
                if not tail or self._place(photo.parent)[-len(tail) :] == tail
            ]
            if ranked:
                rank = max(ranked)[0]
                first, *others = (photo for own, photo in ranked if own == rank)
                if rival := next((photo for photo in others if photo.parent != first.parent), None):
                    raise ShipsightError(f"{path} could be {first} or {rival}; name the right folder with --images DIR")
                return rank, first
        return None


@lru_cache(100_000)
def _fit(folder: Path, recorded: PurePosixPath, source: Path) -> tuple[int, ...]:
    """How well a folder suits a recorded one, the weightiest sign first."""
    expected = source.parent / recorded
    shared = shared_depth([folder, expected])
    own, wanted = folder.parts[shared:], (*expected.parts[shared:], source.stem)
    splits = set(map(split_in, own)) & {_split_of(source), *map(split_in, recorded.parts)} - {None}
    words = {word for name in own for word in words_of(name)} & {word for name in wanted for word in other_words(name)}
    original = not any(map(holds_derived_pictures, own))
    return folder == expected, original, len(splits), shared, len(words), all(map(holds_photos, own))


def _within_split(found: dict[str, Path], exact: dict[str, Path | None], split: Split | None) -> dict[str, Path]:
    """If a test table's photos are in a test folder, one that is lost from there is not its namesake in `train`."""
    splits = {text: split_in(photo.parent.name) for text, photo in found.items() if not exact[text]}
    if not split or split not in splits.values():
        return found
    return {text: photo for text, photo in found.items() if splits.get(text) in (split, None)}


def _split_of(source: Path) -> Split | None:
    return split_in(source.stem) or folder_split(source.parent.name, ())


def _without_address(path: PurePosixPath) -> PurePosixPath:
    text = str(path)
    if not re.match(r"\w{2,}:/|/data/", text):
        return path
    return PurePosixPath(unquote(text.partition("?d=")[2] or text.partition("?")[0]))


def _place(folders: Iterable[str]) -> Place:
    """`labels/day-1` and `images/day-1` are one place."""
    return tuple(_key(name) for name in folders if not (holds_photos(name) or holds_labels(name)) or name[-1].isdigit())


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
