"""Reads every table, list and annotation file in a folder, or says why not."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import IMAGE_SUFFIXES
from shipsight.core.text import first_bytes, read_bytes
from shipsight.data.readers.cells import TABLE_SUFFIXES
from shipsight.data.readers.coco import is_coco, read_coco
from shipsight.data.readers.listing import NO_IMAGE_COLUMN, Listing, NothingToRead
from shipsight.data.readers.lists import LABELLED_LINE, read_list
from shipsight.data.readers.names import holds_labels, split_in, words_of
from shipsight.data.readers.photo_finder import PhotoFinder
from shipsight.data.readers.survey import Survey
from shipsight.data.readers.tables import read_table
from shipsight.data.readers.voc import is_voc, read_voc
from shipsight.data.readers.yolo import configs_above, find_label_files, read_yolo
from shipsight.data.readers.yolo_config import YAML_SUFFIXES, YoloConfig, is_name_list, is_yolo_config

_NAMES_AN_IMAGE = re.compile(b"(?i)(" + b"|".join(re.escape(suffix.encode()) for suffix in IMAGE_SUFFIXES) + rb")\b")
_LABEL_KEYS = re.compile(rb'"(labels?|shapes|annotations|choices|regions|class|category)"\s*:|<(box|polygon|tag|mask) ')
_HELD_OUT_KEYS = re.compile(
    rb"""(?im)(^\s*|["'])(test|val|valid|validation)\w*["']?\s*:|["'](test|val|valid|validation)["']"""
)
_CLOSED_TABLES = (".xls", ".ods", ".numbers", ".parquet")


@dataclass
class Annotations:
    listings: list[Listing] = field(default_factory=list)
    passed_over: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by reason
    unsupported: list[Path] = field(default_factory=list)  # They seem to hold labels.

    def attempt(self, read: Callable[[Path, PhotoFinder], Listing], file: Path, finder: PhotoFinder) -> None:
        try:
            listing = read(file, finder)
        except NothingToRead as error:
            self.passed_over[error.reason.partition(";")[0]].append(file)
            return
        if listing.examples or listing.images or (read is read_coco and listing.unreadable):
            self.listings.append(listing)
        else:
            self.passed_over["names no photo that is here; if they are elsewhere, use --images DIR"].append(file)


def read_annotations(survey: Survey, finder: PhotoFinder, only: Path | None = None) -> Annotations:
    """With `only`, a VOC or YOLO file, nothing is read but that format and the lists of splits."""
    found = Annotations()
    texts = survey.with_suffix(".txt")
    label_files = find_label_files(texts, finder.photos)
    voc = [file for file in survey.with_suffix(".xml") if is_voc(first_bytes(file))]
    if label_files and not (only and only.suffix.lower() == ".xml"):
        found.listings.append(read_yolo(label_files, _yolo_configs(survey, label_files, only), survey.root, finder))
    if voc and not (only and only.suffix.lower() != ".xml"):
        found.listings.append(read_voc(voc, survey.root, finder))

    taken = {*label_files, *voc}
    main_lists = any(file.parent.name == "Main" for file in texts)
    for file in survey.files:
        suffix = file.suffix.lower()
        if file in taken or is_name_list(file) or (only and suffix != ".txt"):
            continue
        if main_lists and file.parent.parent.name == "ImageSets" and file.parent.name != "Main":
            found.passed_over["is for another of VOC's tasks"].append(file)
        elif "submission" in words_of(file.stem):
            found.passed_over["is a competition's entry, with made-up labels"].append(file)
        elif suffix in TABLE_SUFFIXES or (suffix == ".txt" and not only and is_text_table(file)):
            found.attempt(_read_if_about_photos, file, finder)
        elif suffix == ".txt" and (split_in(file.stem) or _is_labelled_list(file)):
            found.attempt(read_list, file, finder)
        elif suffix == ".json" and is_coco(read_bytes(file).replace(b"\0", b"")):
            found.attempt(_read_instances if "keypoints" in words_of(file.stem) else read_coco, file, finder)
        elif _may_hold_labels(file):
            found.unsupported.append(file)
        elif suffix in (".txt", ".json", ".xml", *_CLOSED_TABLES):
            found.passed_over["holds no labels or splits that shipsight knows"].append(file)
    return found


def _yolo_configs(survey: Survey, label_files: list[Path], only: Path | None) -> list[YoloConfig]:
    paths = [only] if only else list(filter(is_yolo_config, survey.files)) or configs_above(survey.root)
    if not paths:
        raise ShipsightError(
            f"{label_files[0]} holds YOLO boxes, but nothing names their classes; "
            f"write {survey.root / 'classes.txt'}, with a name on each line"
        )
    return [YoloConfig.read(path) for path in sorted(paths, key=lambda path: path.stem != "data")]


def is_text_table(text_file: Path) -> bool:
    return any(
        _NAMES_AN_IMAGE.search(line) and re.search(rb"[\t;,]", line) for line in first_bytes(text_file).splitlines()
    )


def _read_if_about_photos(table: Path, finder: PhotoFinder) -> Listing:
    """A fault in a table matters only if it names photos."""
    try:
        return read_table(table, finder)
    except ShipsightError as error:
        if (
            isinstance(error, NothingToRead)
            or table.suffix.lower() == ".xlsx"
            or _NAMES_AN_IMAGE.search(first_bytes(table))
        ):
            raise
        raise NothingToRead(table, NO_IMAGE_COLUMN) from None


def _read_instances(keypoints: Path, finder: PhotoFinder) -> Listing:
    """COCO keeps a second file for the objects that have keypoints."""
    if any(keypoints.parent.glob("instances*.json")):
        raise NothingToRead(keypoints, "repeats some of the boxes, with keypoints")
    return read_coco(keypoints, finder)


def _is_labelled_list(text_file: Path) -> bool:
    return bool(LABELLED_LINE.fullmatch(first_bytes(text_file).decode("latin-1").strip().partition("\n")[0].strip()))


def _may_hold_labels(file: Path) -> bool:
    suffix, words = file.suffix.lower(), words_of(file.stem)
    about_splits = bool(split_in(file.stem)) or not {"split", "splits"}.isdisjoint(words)
    if suffix in _CLOSED_TABLES:
        return about_splits or any(holds_labels(word) or word == "metadata" for word in words)
    if suffix not in (".json", ".xml", *YAML_SUFFIXES) or is_yolo_config(file):
        return False
    start = first_bytes(file)
    if _NAMES_AN_IMAGE.search(start):
        return about_splits or bool(_LABEL_KEYS.search(start) or _HELD_OUT_KEYS.search(start))
    return b'"shapes"' in start or (about_splits and bool(_HELD_OUT_KEYS.search(start)))


def mentions_held_out(file: Path) -> bool:
    return (
        split_in(file.stem) in ("val", "test")
        or "split" in file.stem.lower()
        or bool(_HELD_OUT_KEYS.search(first_bytes(file)))
    )
