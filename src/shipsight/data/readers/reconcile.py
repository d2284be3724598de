"""Joins what several files say of the same photos, and refuses where they disagree."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from shipsight.data.examples import AnnotatedImage, LabelledBox, Split
from shipsight.data.labels import label_key
from shipsight.data.readers.layout import Layout
from shipsight.data.readers.listing import Listing, disagreement
from shipsight.data.readers.names import most_held_out, split_in

_SAME_EDGE = 2  # pixels


def joined_boxes(listings: list[Listing]) -> dict[Path, AnnotatedImage]:
    images: dict[Path, tuple[AnnotatedImage, Listing]] = {}
    for listing in listings:
        for image in listing.images:
            earlier, source = images.setdefault(image.path, (image, listing))
            if not earlier.objects:
                images[image.path] = image, listing
            elif source is listing and earlier is not image:
                images[image.path] = replace(earlier, objects=earlier.objects + image.objects), listing
            elif image.objects and source is not listing and not _same_boxes(earlier, image):
                raise disagreement(source.source, listing.source, f"the boxes of {image.path}")
    return {path: image for path, (image, _) in images.items()}


def joined_labels(listings: list[Listing], images: dict[Path, AnnotatedImage]) -> dict[Path, list[str]]:
    """Each whole photo's labels. One table may give a photo two, which training reports, but two tables may not."""
    labels: dict[Path, tuple[list[str], Listing]] = {}
    for listing in sorted(listings, key=lambda listing: not listing.confirmed):
        own = defaultdict(list)
        for example in listing.examples:
            if example.label:
                own[example.path].append(example.label)
        for path, names in own.items():
            keys, boxed = set(map(label_key, names)), path in images and images[path].objects
            if boxed and not listing.images:
                if not (listing.guessed_column or keys <= {label_key(item.label) for item in boxed}):
                    other = next(item for item in listings if any(image.path == path for image in item.images))
                    raise disagreement(other.source, listing.source, f"what is in {path}")
                continue
            earlier, source = labels.setdefault(path, (names, listing))
            if source.confirmed == listing.confirmed and keys != set(map(label_key, earlier)):
                raise disagreement(source.source, listing.source, f"the label of {path}")
    return {path: names for path, (names, _) in labels.items()}


class Placement:
    """Each photo's split and group. A file's word comes before a folder's name, and holding out before training."""

    def __init__(self, listings: list[Listing], layout: Layout) -> None:
        self._layout = layout
        self._stated: dict[Path, Split | None] = {}
        self._implied_train: set[Path] = set()
        self.groups: dict[Path, str] = {}
        for listing in listings:
            implied = most_held_out(
                [listing.implied, layout.split_of(listing.source.parent) if listing.placed else None]
            )
            for entry in listing.entries:
                split = entry.split or (implied if implied != "train" else None)
                self._stated[entry.path] = most_held_out([self._stated.get(entry.path), split])
                if implied == "train":
                    self._implied_train.add(entry.path)
                if entry.group:
                    self.groups.setdefault(entry.path, entry.group)

    def splits(self, photos: list[Path]) -> dict[Path, Split | None]:
        splits = {photo: self._stated.get(photo) or self._layout.split_of(photo.parent) for photo in photos}
        rest = [photo for photo in photos if not splits[photo]]
        by_name = {photo: split_in(photo.stem) for photo in rest}
        if all(by_name.values()) and len(set(by_name.values())) > 1:  # train_001.jpg beside test_001.jpg
            return splits | by_name
        return splits | {photo: "train" for photo in rest if photo in self._implied_train}


def _same_boxes(first: AnnotatedImage, second: AnnotatedImage) -> bool:
    def has(image: AnnotatedImage, wanted: LabelledBox) -> bool:
        return any(
            label_key(item.label) == label_key(wanted.label) and math.dist(item.box, wanted.box) <= 2 * _SAME_EDGE
            for item in image.objects
        )

    return len(first.objects) == len(second.objects) and all(has(second, item) for item in first.objects)
