"""Tables of photos, with their labels, splits, groups and boxes."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import is_image_name
from shipsight.core.words import count, some
from shipsight.data.examples import Example, Split
from shipsight.data.readers.boxes import add_boxes
from shipsight.data.readers.cells import ROWS_TO_INSPECT, Row, Sheet, names_an_image, read_sheets
from shipsight.data.readers.columns import Columns, cell_at, heading_key, known_headings
from shipsight.data.readers.listing import NO_IMAGE_COLUMN, Listing, NothingToRead
from shipsight.data.readers.names import split_in
from shipsight.data.readers.photo_finder import PhotoFinder, spelt_from
from shipsight.data.readers.table_boxes import TableBoxes
from shipsight.data.sheets import PROPOSAL_COLUMNS


def read_table(table: Path, finder: PhotoFinder) -> Listing:
    sheets, listing = read_sheets(table), Listing(source=table, implied=split_in(table.stem), has_labels=False)
    if len(sheets) > 1 and not all(split_in(sheet.title) for sheet in sheets):
        titles = some(sheet.title for sheet in sheets)
        raise ShipsightError(
            f"{table} lists images on several sheets ({titles}); join them, or name each after its split"
        )
    for sheet in sheets:
        _read_sheet(sheet, listing, finder, split_in(sheet.title) if sheets[1:] else None)
    return listing


def _read_sheet(sheet: Sheet, listing: Listing, finder: PhotoFinder, sheet_split: Split | None) -> None:
    table, (header, start) = listing.source, _header(sheet.rows, listing.source, finder)
    rows = {number: row for number, row in enumerate(sheet.rows[start:], start + 1) if any(row) and row != header}
    if "unknownscore" in map(heading_key, header):
        raise NothingToRead(
            table,
            "holds a model's answers, which nobody has confirmed; "
            "check its labels, then delete its unknown_score column",
        )
    columns = Columns(table, header, list(filter(names_an_image, rows.values())) or list(rows.values()))
    listing.has_labels |= columns.has_labels
    listing.guessed_column, listing.confirmed = columns.guessed, set(PROPOSAL_COLUMNS) <= set(columns.keys)
    listing.implied = listing.implied or ("train" if columns.split_columns else None)
    if listing.confirmed:
        listing.proposed = {cell_at(row, columns.keys.index("proposed")) for row in rows.values()}
    # Every folder that `watch` writes has a track-00001.jpg, so our own paths are taken as they stand.
    found = finder.find(
        filter(None, (columns.cell(row, "path") for row in rows.values())), table, not listing.confirmed
    )
    if not found and not any(is_image_name(columns.cell(row, "path")) for row in rows.values()):
        raise NothingToRead(table, NO_IMAGE_COLUMN)

    boxes = TableBoxes(columns, rows, table)
    left_out: dict[str, list[int]] = defaultdict(list)
    labelled = 0
    for number, row in rows.items():
        name, labels, where = columns.cell(row, "path"), columns.labels(row), f"{table}, row {number}"
        if name not in found and labels and is_image_name(name):
            listing.missing(name, f"row {number} of {table}")
        elif name not in found:
            left_out["with no image that is here"].append(number)
        else:
            label, group = labels[0] if len(labels) == 1 else "", columns.cell(row, "group") or None
            example = Example(found[name], label, columns.split(row, where) or sheet_split, group)
            labelled += bool(label)
            if not label and columns.has_labels:
                left_out["with several labels" if labels else "with no label"].append(number)
            if not boxes.add(example, row, where, listing):
                listing.examples.append(example)

    encoding = "" if sheet.encoding == "UTF-8" else f", read as {sheet.encoding}"
    as_given = cache(lambda folder: spelt_from(finder.root, table.parent / folder))
    folders = sorted({photo.parent for name, photo in found.items() if photo.parent != as_given(Path(name).parent)})
    elsewhere = f", and photos in {some(folders, 3)}" if folders else ""
    if columns.has_labels:
        listing.notes.append(f"{table}: a table with {count(labelled, 'labelled row')}{elsewhere}{encoding}.")
    else:
        others = f" If {some(columns.unexplained)} holds them, give it the heading 'label'." * bool(columns.unexplained)
        listing.notes.append(
            f"{table}: can't tell which column holds the labels, so only its splits and groups count.{others}"
        )
    listing.notes += [
        f"{table}: left out {count(len(numbers), 'row')} {reason} (row{'s' * bool(numbers[1:])} {some(numbers)})."
        for reason, numbers in left_out.items()
    ]
    if boxes.drawn:
        add_boxes(listing, list(boxes.drawn.values()), "table")


def _header(rows: list[Row], table: Path, finder: PhotoFinder) -> tuple[Row, int]:
    """The header, if there is one, and where the rows below it start. Titles and notes may lie above it."""
    first = next((at for at, row in enumerate(rows) if names_an_image(row)), None)
    if first is None:  # It has only one column, or its photos have no suffixes.
        best = max(range(len(rows[:ROWS_TO_INSPECT])), key=lambda at: known_headings(rows[at]), default=0)
        return (rows[best], best + 1) if rows and known_headings(rows[best]) else ([], 0)
    wide = [at for at in range(first) if sum(map(bool, rows[at])) > 1]
    if headed := [at for at in wide if known_headings(rows[at])]:
        best = max(headed, key=lambda at: known_headings(rows[at]))
        return rows[best], best + 1
    while wide and finder.find(filter(None, rows[wide[-1]]), table):  # a photo without its suffix
        first = wide.pop()
    return (rows[wide[-1]], wide[-1] + 1) if wide else ([], first)
