"""Makes one data set of what a source's files and folders say."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.words import count, some
from shipsight.data.examples import Dataset, Example
from shipsight.data.readers.layout import Layout
from shipsight.data.readers.listing import Listing
from shipsight.data.readers.reconcile import Placement, joined_boxes, joined_labels


@dataclass
class DataSource(Dataset):
    """Its examples are whole photos. Crops are cut from its images later."""

    confirmed: dict[Path, str] = field(default_factory=dict)  # labels that a person gave in our own table


def assembled(
    listings: list[Listing], layout: Layout, by_folder: dict[Path, str], keep_unsplit: bool = False
) -> DataSource:
    source = DataSource()
    for listing in listings:
        source.notes += listing.notes
        source.unreadable += listing.unreadable
        if len(listing.unreadable) > len(listing.examples) + len(listing.images):
            first, number = listing.unreadable[0], count(len(listing.unreadable), "image")
            raise ShipsightError(f"{listing.source}: {number} can't be used, such as {first.path}: {first.error}")
        if listing.confirmed:
            source.confirmed |= {item.path: item.label for item in listing.examples if item.label}
    images = joined_boxes(listings)
    labels = {photo: [label] for photo, label in by_folder.items()} | joined_labels(listings, images)
    placement = Placement(listings, layout)
    splits = placement.splits(list(dict.fromkeys([*labels, *images])))
    # Where a set says what to train on, the rest may be held back for a reason. Confirmed labels are meant for use.
    if not keep_unsplit and any(
        split == "train" and not _only_its_class_says(photo, layout, by_folder) for photo, split in splits.items()
    ):
        outside = {photo for photo, split in splits.items() if not split and photo not in source.confirmed}
        splits = {photo: split for photo, split in splits.items() if photo not in outside}
        if outside:
            where = some(sorted({str(photo.parent) for photo in outside}), 3)
            source.notes.append(f"Left out {count(len(outside), 'labelled photo')} in none of the splits, in {where}.")
    source.examples = [
        Example(photo, label, splits[photo], placement.groups.get(photo))
        for photo in labels
        if photo in splits
        for label in labels[photo]
    ]
    source.images = [
        replace(images[photo], split=splits[photo], group=placement.groups.get(photo))
        for photo in images
        if photo in splits
    ]
    return source


def _only_its_class_says(photo: Path, layout: Layout, by_folder: dict[Path, str]) -> bool:
    """A subfolder of one class, such as frigate/training, says nothing of the other classes."""
    own = layout.class_of(photo.parent) if photo in by_folder else None
    return bool(own and layout.split_of(photo.parent) and not layout.split_of(own))
