"""A text file with a photo on each line, and perhaps a label or a split after a space."""

import re
from pathlib import Path

from shipsight.core.files import IMAGE_SUFFIXES
from shipsight.core.text import read_text
from shipsight.core.words import count, some
from shipsight.data.examples import Example
from shipsight.data.readers.listing import Listing
from shipsight.data.readers.names import other_words, split_in
from shipsight.data.readers.photo_finder import PhotoFinder

LABELLED_LINE = re.compile(
    rf"(.+(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})) +(-?\d+|[^\W\d].*)", re.IGNORECASE
)
_FLAGGED_LINE = re.compile(r"(.+?) +-?[01]")  # VOC's lists for each class


def read_list(file: Path, finder: PhotoFinder) -> Listing:
    lines = [line.strip() for line in read_text(file).splitlines() if line.strip()]
    rows = [match.groups() if (match := LABELLED_LINE.fullmatch(line)) else (line, "") for line in lines]
    if all(map(_FLAGGED_LINE.fullmatch, lines)) and not any(after for _, after in rows):
        rows = [(line.rpartition(" ")[0].strip(), "") for line in lines]
    found, named = finder.find((name for name, _ in rows), file), split_in(file.stem)
    gives_splits = all(split_in(after) and not other_words(after) for _, after in rows)
    has_labels = not gives_splits and any(after for _, after in rows)
    examples = [
        Example(found[name], after * has_labels, split_in(after) if gives_splits else named)
        for name, after in rows
        if name in found
    ]
    listing = Listing(examples, source=file, has_labels=has_labels, guessed_column=has_labels)
    lost = [name for name, _ in rows if name not in found]
    missing = f"; did not find {len(lost):,} more: {some(lost, 3)}" if lost else ""
    listing.notes.append(f"{file}: a list of {count(len(examples), 'photo')}{missing}.")
    return listing
