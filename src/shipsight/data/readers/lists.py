"""A text file with a photo on each line, which says no more than its name does."""

import re
from pathlib import Path

from shipsight.core.text import read_text
from shipsight.core.words import count, some
from shipsight.data.examples import Example
from shipsight.data.readers.listing import Listing
from shipsight.data.readers.names import split_in
from shipsight.data.readers.photo_finder import PhotoFinder

_TRAILING_NUMBER = re.compile(r"\s+-?\d+$")  # a class's index, or VOC's flag


def read_list(file: Path, finder: PhotoFinder) -> Listing:
    lines = [line.strip() for line in read_text(file).splitlines() if line.strip()]
    found = finder.find(lines, file)
    shortened = {line: _TRAILING_NUMBER.sub("", line) for line in lines if line not in found}
    also = finder.find((name for line, name in shortened.items() if name != line), file)
    lost = [line for line, name in shortened.items() if name not in also]
    split = split_in(file.stem)
    listing = Listing(
        [Example(photo, "", split) for photo in [*found.values(), *also.values()]], source=file, has_labels=False
    )
    if lost and listing.examples:
        listing.notes.append(f"{file}: did not find {count(len(lost), 'listed photo')}: {some(lost, 3)}.")
    return listing
