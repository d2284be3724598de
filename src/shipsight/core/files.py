"""Finding files and reading text."""

import os
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from shipsight.core.errors import ShipsightError

StrPath = str | os.PathLike[str]
Source = TypeVar("Source")

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
    | {".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
)
MAX_TEXT_BYTES = 1_000_000_000
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
_DRAWING_COMMANDS = ("explain", "study")


def marker_of(folder: Path, command: str) -> Path:
    """The file that says which command wrote a folder."""
    return folder / f".shipsight-{command}"


def as_paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def children(folder: Path) -> list[Path]:
    """A folder's entries in name order, less what operating systems and editors leave behind."""
    names = sorted(entry.name for entry in folder.iterdir())
    return [folder / name for name in names if not name.startswith((".", "~$")) and name not in _SYSTEM_FOLDERS]


def images_under(folder: Path) -> Iterator[Path]:
    """Every image below a folder, less our own pictures of results.

    Links are followed, but never to a folder seen already or above the start.
    """
    visited = {*folder.resolve().parents, *(parent.resolve() for parent in folder.absolute().parents)}
    visited.discard(folder.resolve())
    pending = [folder]
    while pending:
        current = pending.pop()
        if current.resolve() in visited or any(marker_of(current, command).exists() for command in _DRAWING_COMMANDS):
            continue
        visited.add(current.resolve())
        subfolders = []
        for entry in children(current):
            if entry.is_dir():
                subfolders.append(entry)
            elif is_image_name(entry.name):
                yield entry
        pending.extend(reversed(subfolders))


def expand_folders(sources: Iterable[Source]) -> Iterator[Source | Path]:
    """A folder stands for every image below it."""
    for source in sources:
        if isinstance(source, str | os.PathLike) and Path(source).is_dir():
            yield from images_under(Path(source))
        else:
            yield source


def locate(name: str, folders: list[Path]) -> Path | None:
    """The file that a table or annotation names, as any operating system may have spelt it."""
    name = name.replace("\\", "/")
    spellings = dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
    candidates = (folder / spelling for folder in folders for spelling in spellings)
    # Unlike Path.is_file, this answers False for a name that is too long.
    return next((path for path in candidates if os.path.isfile(path)), None)  # noqa: PTH113


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ShipsightError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 10**6:,} MB for a file of labels")
    return path.read_bytes()


def read_text(path: Path, keep_bom: bool = False) -> str:
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := read_bytes(path).decode("utf-8" if keep_bom else "utf-8-sig")):
            return text
    raise ShipsightError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8' or .xlsx)")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ShipsightError(f"{path} is not valid TOML: {error}") from None


def cache_folder() -> Path:
    """Where shipsight keeps what it can make again."""
    return Path(os.environ.get("SHIPSIGHT_CACHE") or platformdirs.user_cache_dir("shipsight"))
