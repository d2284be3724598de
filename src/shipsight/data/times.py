"""When a picture was taken, by its camera's own clock, which knows no time zone."""

import re
from contextlib import suppress
from datetime import datetime

from PIL import ExifTags, Image

_STAMP = re.compile(r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_T ]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)")


def time_in(name: str) -> datetime | None:
    if match := _STAMP.search(name):
        with suppress(ValueError):
            return datetime.strptime("".join(match.groups()), "%Y%m%d%H%M%S")
    return None


def time_in_exif(exif: Image.Exif) -> datetime | None:
    """Not the plain DateTime tag, which is when a file was last saved."""
    with suppress(Exception):  # Tags are parsed as they are asked for, and a bad one says nothing of the pixels.
        tag = ExifTags.Base.DateTimeOriginal
        return time_in(str(exif.get_ifd(ExifTags.IFD.Exif).get(tag) or exif.get(tag)).replace(":", ""))
    return None
