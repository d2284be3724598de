"""Finding files."""

import os
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path, PurePath

import platformdirs

StrPath = str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
    | {".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
_DRAWING_COMMANDS = ("explain", "predict", "study")


def marker_of(folder: Path, command: str) -> Path:
    """The file that says which command wrote a folder."""
    return folder / f".shipsight-{command}"


def is_lookouts_crops(folder: Path) -> bool:
    return folder.name == "crops" and marker_of(folder.parent, "watch").exists()


def as_paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def children(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder)]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """In name order, less what operating systems and editors leave behind."""
    with os.scandir(folder) as entries:
        kept = [item for item in entries if not item.name.startswith((".", "~$")) and item.name not in _SYSTEM_FOLDERS]
    return sorted(kept, key=lambda entry: entry.name)


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder at or below this one, with the names of its files, less the folders of our own pictures of results.

    Links are followed, but never to a folder that was visited already or is above the start.
    """
    visited = {*folder.resolve().parents, *(parent.resolve() for parent in folder.absolute().parents)}
    visited.discard(folder.resolve())
    pending = [folder]
    while pending:
        current = pending.pop()
        if current.resolve() in visited or any(marker_of(current, command).exists() for command in _DRAWING_COMMANDS):
            continue
        visited.add(current.resolve())
        entries = _entries(current)
        yield current, [entry.name for entry in entries if not entry.is_dir()]
        pending += [current / entry.name for entry in reversed(entries) if entry.is_dir()]


def images_under(folder: Path) -> Iterator[Path]:
    return (place / name for place, names in walk(folder) for name in names if is_image_name(name))


def expand_folders[Source](sources: Iterable[Source]) -> Iterator[Source | Path]:
    """A folder stands for every image below it."""
    for source in sources:
        if isinstance(source, str | os.PathLike) and Path(source).is_dir():
            yield from images_under(Path(source))
        else:
            yield source


def cache_folder() -> Path:
    """Where shipsight keeps what it can make again."""
    return Path(os.environ.get("SHIPSIGHT_CACHE") or platformdirs.user_cache_dir("shipsight"))


def shared_depth(paths: Iterable[PurePath]) -> int:
    """How many leading parts the paths have in common."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*(path.parts for path in paths), strict=False))))
