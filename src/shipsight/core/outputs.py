"""Writing files whole, and never over a file that isn't ours."""

import os
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.files import marker_of


def write_whole(path: Path, content: bytes, durable: bool = True) -> None:
    """Replaces the file in one step, so an interruption or a full disk leaves the old one. Its mode stays."""
    target = path.resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(content)
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            with suppress(OSError):  # There may be no old file, and some file systems have no modes.
                shutil.copymode(target, scratch)
            scratch.replace(target)
    finally:
        with suppress(OSError):
            scratch.unlink()


def check_writable(path: Path) -> None:
    """Fails now what would otherwise fail after the work is done."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    with writing(path):
        tempfile.TemporaryFile(dir=folder).close()


def append_whole(path: Path, content: bytes) -> None:
    """Adds all of the content or none of it."""
    with writing(path), path.open("ab", buffering=0) as file:
        before = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(before)
            raise


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ShipsightError(f"can't write {path}: {first_line(error)}") from None


def starts_with(path: Path, signature: bytes) -> bool:
    """Whether the signature is among a file's first bytes, where each of our formats has its own."""
    with path.open("rb") as file:
        return signature in file.read(len(signature) + 32)


def check_destination(path: Path, signature: bytes, what: str) -> None:
    if path.is_dir():
        raise ShipsightError(f"{path} is a folder; name a file for the {what}")
    if path.exists() and not (path.is_file() and starts_with(path, signature)):
        raise ShipsightError(
            f"{path} exists and is not a shipsight {what}, so it won't be replaced; choose another name"
        )
    check_writable(path)


def check_folder(folder: Path, command: str) -> None:
    """A command writes only in a new or empty folder, or in one that it wrote before."""
    if folder.exists() and not folder.is_dir():
        raise ShipsightError(f"{folder} is a file; name a folder")
    if folder.exists() and not marker_of(folder, command).exists() and any(folder.iterdir()):
        raise ShipsightError(f"{folder} holds files that `{command}` did not write; name a new or empty folder")
    check_writable(marker_of(folder, command))


def claim_folder(folder: Path, command: str) -> None:
    check_folder(folder, command)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        marker_of(folder, command).touch()


def file_name(text: str) -> str:
    """Users' text, made safe as part of a file's name."""
    return re.sub(r"[^\w-]+", "-", text)[:48].strip("-") or "unnamed"


class NewNames:
    """Names for files that are made from photos of many folders, and go in one."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}
        self._uses: Counter[str] = Counter()

    def after(self, path: str | None) -> str:
        """The photo's own, with no suffix."""
        return self.like(Path(path).stem.lstrip(".")[:200] if path else "picture")

    def like(self, stem: str) -> str:
        """It is numbered if it is taken, even on a disk that ignores case."""
        name = stem
        while name.casefold() in self._taken:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem] + 1}"
        self._taken.add(name.casefold())
        return name
