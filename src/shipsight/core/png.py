"""Keeps a PNG's notes from making its sound pixels unreadable."""

import io
import struct
import zlib
from typing import BinaryIO

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_LONGEST_NOTE = 1 << 20


def without_bad_notes(file: BinaryIO) -> BinaryIO:
    """The same file, unless it is a PNG with optional chunks that are damaged, misplaced or too long for Pillow."""
    file.seek(0)
    if file.read(8) != _SIGNATURE:
        return file
    kept, changed, past_pixels = [(0, 8)], False, False
    while len(header := file.read(8)) == 8:
        start, (length, kind) = file.tell() - 8, struct.unpack(">I4s", header)
        if kind[:1].islower() and kind != b"fdAT" and not _is_sound(kind, length, file):
            changed = True
        elif kind == b"eXIf" and past_pixels:  # Pillow would have to decode the picture to come to it.
            kept.insert(2, (start, length + 12))
            changed = True
        else:
            past_pixels |= kind == b"IDAT"
            kept.append((start, length + 12))
        file.seek(start + length + 12)
        if kind == b"IEND" or not kind.isalpha():
            break
    if not changed:
        return file
    copy = io.BytesIO()
    for start, length in kept:
        file.seek(start)
        copy.write(file.read(length))
    return copy


def _is_sound(kind: bytes, length: int, file: BinaryIO) -> bool:
    if length > _LONGEST_NOTE:
        return False
    content = file.read(length)
    # Nothing that is compressed bears on the pixels, as colour profiles are ignored.
    compressed = kind in (b"zTXt", b"iCCP") or (kind == b"iTXt" and content.partition(b"\0")[2][:1] != b"\0")
    return not compressed and file.read(4) == struct.pack(">I", zlib.crc32(kind + content))
