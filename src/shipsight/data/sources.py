"""Reads and joins the data sets that a user named."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath, as_paths, shared_depth
from shipsight.core.words import count
from shipsight.data.examples import AnnotatedImage, Dataset, Example, Sources, Split
from shipsight.data.labels import JUNK, label_key, unify_labels
from shipsight.data.readers.names import folder_split, most_held_out, split_in
from shipsight.data.readers.source import read_source

MAX_EXAMPLES = 200_000


def read_sources(sources: Sources, images: StrPath | None = None, classes: Iterable[str] = ()) -> Dataset:
    """Labels that match one of `classes` take its spelling."""
    if isinstance(sources, Dataset):
        return Dataset(list(sources.examples), list(sources.notes), list(sources.unreadable), list(sources.images))
    paths = as_paths(sources)
    if not paths:
        raise ShipsightError("no data given; name a folder of class folders, a table or a set of boxes")
    if images is not None and not Path(images).is_dir():
        raise ShipsightError(f"--images {images}: no such folder")
    dataset, confirmed = Dataset(), dict[Path, str]()
    for path, named in zip(paths, _splits_in_names(paths), strict=True):
        part = read_source(path, None if images is None else Path(images))
        if not part.examples and not any(image.examples for image in part.images):
            cause = (
                f"{part.unreadable[0].path}: {part.unreadable[0].error}" if part.unreadable else " ".join(part.notes)
            )
            raise ShipsightError(f"{path} has no usable labelled photos. {cause}")
        _fill_splits(part, named)
        dataset.extend(part)
        confirmed |= {photo.resolve(): label for photo, label in part.confirmed.items()}
    _merge_repeats(dataset, confirmed)
    if len(dataset.examples) > MAX_EXAMPLES:
        raise ShipsightError(f"{len(dataset.examples):,} examples is more than the limit of {MAX_EXAMPLES:,}")
    _unify_spellings(dataset, classes)
    return dataset


def _splits_in_names(paths: list[Path]) -> list[Split | None]:
    """By the parts that differ between the paths. A pattern such as `data/*` names the test part too."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    depth = shared_depth(whole)
    parts = [path.parts[depth:] for path in whole]
    names = {name for own in parts for name in own}

    def split_of(path: Path, own: tuple[str, ...]) -> Split | None:
        by_file = split_in(path.stem) if own and path.is_file() else None
        return by_file or next(filter(None, (folder_split(name, names) for name in reversed(own))), None)

    return list(map(split_of, whole, parts, strict=True))


def _fill_splits(part: Dataset, named: Split | None) -> None:
    """What a source leaves open takes the split in its name, or is for training if it has splits at all."""
    splits = {entry.split for entry in part.entries}
    if splits == {None} and not named:
        return

    def filled(split: Split | None) -> Split:
        return (named if split is None or splits == {"train"} else split) or split or "train"

    part.examples = [replace(example, split=filled(example.split)) for example in part.examples]
    part.images = [replace(image, split=filled(image.split)) for image in part.images]


def _merge_repeats(dataset: Dataset, confirmed: dict[Path, str]) -> None:
    """Keeps one entry for a file that is listed twice, and cuts the crops. What any entry holds out stays so."""
    real = cache(Path.resolve)
    splits: dict[Path, Split | None] = {}
    for entry in dataset.entries:
        splits[real(entry.path)] = most_held_out([splits.get(real(entry.path)), entry.split])
    images: dict[Path, AnnotatedImage] = {}
    for image in dataset.images:
        earlier = images.get(real(image.path), image)
        objects = tuple(dict.fromkeys(earlier.objects + image.objects))
        images[real(image.path)] = replace(earlier, objects=objects, split=splits[real(image.path)])
    kept: dict[object, Example] = {}
    for example in dataset.examples:
        photo = real(example.path)
        label = confirmed.get(photo, example.label)
        first = kept.get(key := (photo, example.box, label_key(label)), example)
        kept[key] = replace(first, label=label, split=splits[photo], group=first.group or example.group)
    if repeats := len(dataset.entries) - len(kept) - len(images):
        dataset.notes.append(f"Skipped {count(repeats, 'repeated listing')} of the same file.")
    dataset.images = list(images.values())
    wanted = [example for example in kept.values() if label_key(example.label) != JUNK]
    if junk := len(kept) - len(wanted):
        dataset.notes.append(f"Left out {count(junk, 'photo')} marked as junk.")
    dataset.examples = [*wanted, *(example for image in dataset.images for example in image.examples)]


def _unify_spellings(dataset: Dataset, classes: Iterable[str]) -> None:
    tiny = {item.label for image in dataset.images for item in image.objects} - {
        item.label for item in dataset.examples
    }
    names, notes = unify_labels([*(example.label for example in dataset.examples), *sorted(tiny)], classes)
    dataset.examples = [replace(example, label=names[example.label]) for example in dataset.examples]
    dataset.images = [
        replace(image, objects=tuple(item._replace(label=names[item.label]) for item in image.objects))
        for image in dataset.images
    ]
    dataset.notes += notes
