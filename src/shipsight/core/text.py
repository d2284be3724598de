"""Reads files of text, in the encodings that editors and spreadsheets save."""

import math
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from shipsight.core.errors import ShipsightError

MAX_TEXT_BYTES = 1_000_000_000
# In order of preference. Left to choose among all code pages, the library misreads most short tables.
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_MOST_CHAOS = 0.2  # Past this, text that decodes as Windows-1252 is in some other code page.


class Text(NamedTuple):
    content: str
    codec: str  # which also writes the byte order mark, if the file has one

    @property
    def encoding(self) -> str:
        return _ENCODINGS[self.codec.removesuffix("_sig")]


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ShipsightError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 10**6:,} MB for a file of labels")
    return path.read_bytes()


def decode_text(raw: bytes, path: Path) -> Text:
    from charset_normalizer import from_bytes  # Predicting shouldn't wait for it.

    matches = from_bytes(raw, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: list(_ENCODINGS).index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MOST_CHAOS) or "\0" in str(match):
        raise ShipsightError(
            f"{path} is not text in {', '.join(_ENCODINGS.values())}; save it as UTF-8 (in Excel, 'CSV UTF-8' or .xlsx)"
        )
    return Text(str(match), "utf_8_sig" if match.encoding == "utf_8" and match.bom else match.encoding)


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path).content


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ShipsightError(f"{path} is not valid TOML: {error}") from None


def first_bytes(path: Path) -> bytes:
    """Enough to tell what a file is. Without its mark and its zeros, UTF-16 reads as ASCII does."""
    with path.open("rb") as file:
        return file.read(1 << 16).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
