"""Walking folders, reading text and writing files whole."""

import os
import tempfile
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shipsight.core.errors import ShipsightError, first_line

StrPath = str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
    | {".tif", ".tiff", ".webp"}
)
MAX_TEXT_BYTES = 1_000_000_000
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def children(folder: Path) -> list[Path]:
    """A folder's entries in name order, less what operating systems and editors leave behind."""
    names = sorted(entry.name for entry in folder.iterdir())
    return [folder / name for name in names if not name.startswith((".", "~$")) and name not in _SYSTEM_FOLDERS]


def images_under(folder: Path) -> Iterator[Path]:
    """Every image below a folder. Links are followed, but never to a folder seen already or above the start."""
    visited = {*folder.resolve().parents, *(parent.resolve() for parent in folder.absolute().parents)}
    visited.discard(folder.resolve())
    pending = [folder]
    while pending:
        current = pending.pop()
        if current.resolve() in visited:
            continue
        visited.add(current.resolve())
        subfolders = []
        for entry in children(current):
            if entry.is_dir():
                subfolders.append(entry)
            elif is_image_name(entry.name):
                yield entry
        pending.extend(reversed(subfolders))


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


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ShipsightError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8' or .xlsx)") from None


def write_whole(path: Path, content: bytes, durable: bool = True) -> None:
    """Replaces the file in one step, so an interruption or a full disk leaves the old one."""
    target = path.resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(content)
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise ShipsightError(f"can't write {path}: {first_line(error)}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def check_writable(path: Path) -> None:
    """Fails now what would otherwise fail after the work is done."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ShipsightError(f"can't write {path}: {first_line(error)}") from None
