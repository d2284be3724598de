"""Reads one path that a user named: looks at all that is there, and accounts for all of it."""

from collections import defaultdict
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import images_under, shared_depth
from shipsight.core.words import count
from shipsight.data.labels import label_key
from shipsight.data.readers.annotations import is_text_table, mentions_held_out, read_annotations
from shipsight.data.readers.assembly import DataSource, assembled
from shipsight.data.readers.cells import TABLE_SUFFIXES
from shipsight.data.readers.class_folders import labels_from_folders
from shipsight.data.readers.coco import read_coco
from shipsight.data.readers.layout import Layout, folder_above_labels
from shipsight.data.readers.listing import Listing, command_for
from shipsight.data.readers.lists import read_list
from shipsight.data.readers.names import holds_labels, split_in
from shipsight.data.readers.photo_finder import PhotoFinder, spelt_from
from shipsight.data.readers.public_sets import read_public_set
from shipsight.data.readers.survey import Survey
from shipsight.data.readers.tables import read_table
from shipsight.data.readers.yolo import read_yolo
from shipsight.data.readers.yolo_config import YAML_SUFFIXES, YoloConfig, is_name_list


def read_source(path: Path, images: Path | None) -> DataSource:
    if not path.exists():
        raise ShipsightError(f"{path}: no such file or folder")
    suffix, root = path.suffix.lower(), folder_above_labels(path if path.is_dir() else path.parent)
    finder = PhotoFinder(images or root, only_here=bool(images))
    if path.is_dir():
        inner = Survey.of(path)
        if root == path or inner.photos:
            return _read_folder(inner, images)
        voc = inner.with_suffix(".xml")
        return _read_folder(Survey.of(root), images, only=voc[0] if voc else None)
    if suffix == ".xml" or is_name_list(path):
        top = next(
            (folder for folder in path.parents[:3] if any(images_under(folder)) or holds_labels(folder.name)), root
        )
        return _read_folder(Survey.of(folder_above_labels(top)), images, only=path)
    if suffix in YAML_SUFFIXES:
        config = YoloConfig.read(path)
        if not any(map(split_in, config.settings)):
            return _read_folder(Survey.of(root), images, only=path)
        listing = read_yolo([], [config], root, finder)
    elif suffix == ".json":
        listing = read_coco(path, finder)
    elif suffix in (*TABLE_SUFFIXES, ".txt"):
        listing = (read_list if suffix == ".txt" and not is_text_table(path) else read_table)(path, finder)
        # Whoever names one table means to use it, whatever its name.
        listing.implied = None if listing.implied == split_in(path.stem) else listing.implied
    else:
        raise ShipsightError(
            f"{path} is not a folder, a table (.csv, .tsv, .xlsx, .jsonl), a YOLO .yaml or a COCO .json"
        )
    folders = {entry.path.parent for entry in listing.entries}
    common = Path(*next(iter(folders), root).parts[: shared_depth(folders)])
    listing.placed = False
    return assembled([listing], Layout(common), {}, keep_unsplit=True)


def _read_folder(survey: Survey, images: Path | None, only: Path | None = None) -> DataSource:
    images = images and spelt_from(survey.root, images)
    finder = PhotoFinder(images, only_here=True) if images else PhotoFinder(survey.root, survey.photos)
    if not only and (public := read_public_set(survey, finder)):
        return DataSource(public.examples, public.notes)
    found, layout = read_annotations(survey, finder, only), Layout(survey.root, finder.root)
    listings, labelling = found.listings, [listing for listing in found.listings if listing.has_labels]
    if found.unsupported and all(survey.is_output(listing.source) for listing in labelling):
        raise _not_read(found.unsupported[0])
    candidates = ((photo, layout.class_of(photo.parent)) for photo in survey.photos if not survey.is_output(photo))
    folders = {photo: folder for photo, folder in candidates if folder and not only}
    if boxed := [listing for listing in listings if listing.images]:
        _check_boxes_prevail(survey, folders, boxed)
        folders = {}
    by_folder = labels_from_folders(survey, folders, listings)
    source = assembled(listings, layout, by_folder)
    if not any(entry.split in ("val", "test") for entry in source.entries):
        for file in found.unsupported:
            if mentions_held_out(file):
                raise _not_read(file)
    by_parent = defaultdict(list)
    for photo in by_folder:
        by_parent[folders[photo].parent].append(folders[photo])
    source.notes[:0] = [
        f"{parent}: {count(len(classes), 'photo')} in {count(len(set(classes)), 'class folder')}."
        for parent, classes in by_parent.items()
    ]

    mentioned = {entry.path for listing in labelling for part in (listing.examples, listing.images) for entry in part}
    mentioned |= {Path(item.path or "") for item in source.unreadable}
    if unlabelled := [photo for photo in survey.photos if photo not in by_folder and photo not in mentioned]:
        where = survey.named(photo if photo.parent == survey.root else photo.parent for photo in unlabelled)
        source.notes.append(f"{survey.root}: left out {count(len(unlabelled), 'photo')} with no label: {where}.")
    found.passed_over["is in a form that shipsight does not read"] += found.unsupported
    source.notes += [
        f"{survey.root}: did not use {survey.named(files)} ({reason})."
        for reason, files in found.passed_over.items()
        if files
    ]
    if not listings and not by_folder:
        source.notes.append("Put each class's photos in a folder named after it.")
    return source


def _not_read(file: Path) -> ShipsightError:
    return ShipsightError(
        f"{file} seems to hold labels or splits, in a form that shipsight does not read; "
        "export them as COCO, YOLO, VOC or CSV, or move that file out to do without them"
    )


def _check_boxes_prevail(survey: Survey, folders: dict[Path, Path], boxed: list[Listing]) -> None:
    """A few boxes that were tried on a set of class folders must not replace it."""
    annotated = {image.path for listing in boxed for image in listing.images if image.objects}
    labels = {label_key(item.label) for listing in boxed for image in listing.images for item in image.objects}
    names = {label_key(folder.name) for folder in folders.values()}
    outside = folders.keys() - annotated
    if len(names) > 1 and 2 * len(outside) > len(folders) and (names & labels or len(outside) > len(annotated)):
        raise ShipsightError(
            f"{survey.root} has boxes for {count(len(annotated), 'photo')}, and {len(outside):,} more in what may be "
            "class folders; to use the folders, move the boxes out, and to use the boxes, run: "
            + command_for(boxed[0].source)
        )
