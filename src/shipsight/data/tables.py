"""CSV and xlsx tables of images and labels."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from shipsight.core.errors import ShipsightError, Unreadable, first_line
from shipsight.core.files import is_image_name, locate, read_bytes, read_text
from shipsight.core.words import count, some
from shipsight.data.boxes import BoxCollector
from shipsight.data.examples import Dataset, Example, Split, split_named
from shipsight.data.sheets import from_cell

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")

Row = list[str]
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Within a role, the earlier name wins: a table may have both `label` and `type`.
_HEADERS = {
    "path": "path filepath imagepath image filename file imagename imagefile img photo picture",
    "label": "label labels labelname classname class categoryname category shiptype vesseltype boattype type target",
    "split": "split set subset partition",
    "group": "group groupid",
    **{corner: corner for corner in _CORNERS},
}
_ROWS_TO_INSPECT = 50


def read_table(table: Path, images: Path | None = None) -> Dataset:
    rows = [[from_cell(cell) for cell in row] for row in read_rows(table)]
    first = next((number for number, row in enumerate(rows) if _names_an_image(row)), None)
    if first is None:
        raise ShipsightError(f"{table} has no column of image file names (such as photos/1.jpg)")
    header = next((row for row in reversed(rows[:first]) if sum(map(bool, row)) > 1), [])
    columns = _columns(table, header, rows[first : first + _ROWS_TO_INSPECT])
    folders = [images] if images else [table.parent, table.parent / "images", table.parent / table.stem]

    dataset, boxes, unlabelled, nameless = Dataset(), BoxCollector(table), 0, []
    for number, row in enumerate(rows[first:], first + 1):
        cell = {role: row[column] if column < len(row) else "" for role, column in columns.items()}
        if row == header or not any(row):
            continue
        if not cell["path"] or not (is_image_name(cell["path"]) or locate(cell["path"], folders)):
            nameless.append(number)
        elif not cell["label"]:
            unlabelled += 1
        elif (path := locate(cell["path"], folders)) is None:
            dataset.unreadable.append(Unreadable(path=cell["path"], error=f"no such file (row {number} of {table})"))
        else:
            where = f"{table}, row {number}"
            example = Example(path, cell["label"], _split(cell.get("split", ""), where), cell.get("group") or None)
            if all(cell.get(corner) for corner in _CORNERS):
                boxes.add(example, [cell[corner] for corner in _CORNERS], where)
            else:
                dataset.examples.append(example)
    if boxes.examples or boxes.tiny:
        dataset.extend(boxes.finish("table"))
    if len(dataset.unreadable) > len(dataset.examples):
        raise ShipsightError(
            f"{table}: {count(len(dataset.unreadable), 'image')} not found, such as {dataset.unreadable[0].path}; "
            "if they are in another folder, name it with --images DIR"
        )
    dataset.notes.insert(0, f"{table}: a table with {count(len(dataset.examples), 'labelled row')}.")
    if unlabelled:
        dataset.notes.append(f"{table}: left out {count(unlabelled, 'row')} with no label.")
    if nameless:
        dataset.notes.append(f"{table}: left out rows that name no image: {some(nameless)}.")
    return dataset


def _names_an_image(row: Row) -> bool:
    # A title or comment line may end in a file name too, but it stands alone.
    return sum(map(bool, row)) > 1 and any(map(is_image_name, row))


def read_rows(table: Path) -> list[Row]:
    if table.suffix.lower() == ".xlsx":
        return _sheet_rows(table)
    text = read_text(table)

    def parse(delimiter: str, strict: bool) -> Iterator[Row]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        return ([cell.strip() for cell in row] for row in reader)

    try:
        delimiter = max(
            "\t;,", key=lambda mark: sum(map(_names_an_image, islice(parse(mark, False), _ROWS_TO_INSPECT)))
        )
        return list(parse(delimiter, True))
    except csv.Error as error:
        raise ShipsightError(f"{table} is not a valid table; look for an unmatched quote ({error})") from None


def _sheet_rows(table: Path) -> list[Row]:
    import openpyxl

    content = io.BytesIO(read_bytes(table))
    try:
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers record a wrong extent, which would cut the table short.
            rows = [["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values]
            if any(map(_names_an_image, rows)):
                sheets[sheet.title] = rows
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise ShipsightError(f"{table} is not a readable .xlsx workbook: {first_line(error)}") from None
    if len(sheets) > 1:
        raise ShipsightError(f"{table} lists images on several sheets ({some(sheets)}); join them into one")
    return next(iter(sheets.values()), [])


def _columns(table: Path, header: Row, sample: list[Row]) -> dict[str, int]:
    """Which column plays each role: by its heading, or else by what it holds."""
    headings = [re.sub(r"[\W_]", "", heading).lower() for heading in header]
    if "unknownscore" in headings:
        raise ShipsightError(
            f"{table} holds a model's answers, which nobody has confirmed; "
            "check its labels, then delete its unknown_score column"
        )
    columns = {}
    for role, names in _HEADERS.items():
        name = next((name for name in names.split() if name in headings), None)
        if name and headings.count(name) > 1:
            raise ShipsightError(f"{table} has two columns headed '{name}'; rename one")
        if name:
            columns[role] = headings.index(name)

    sample = [row for row in sample if _names_an_image(row)]
    cells = {
        column: [row[column] for row in sample if any(row[column : column + 1])]
        for column in range(max(map(len, sample)))
    }
    cells = {column: values for column, values in cells.items() if values}
    with_images = [column for column, values in cells.items() if any(map(is_image_name, values))]
    if columns.get("path") not in with_images:
        columns["path"] = with_images[0]
    if "label" not in columns:
        rest = [column for column in cells if column not in with_images and column not in columns.values()]
        rest = [column for column in rest if not "".join(headings[column : column + 1]).startswith("proposed")]
        splits = [column for column in rest if all(map(split_named, cells[column]))]
        if len(rest) == 2 and len(splits) == 1:
            columns.setdefault("split", splits[0])
            rest.remove(splits[0])
        if len(rest) != 1:
            raise ShipsightError(f"{table}: can't tell which column holds the labels; give it the heading 'label'")
        columns["label"] = rest[0]
    if header and any(any(row[len(header) :]) for row in sample):
        raise ShipsightError(f"{table} has rows with more cells than headings; put quotes around text with a separator")
    return columns


def _split(cell: str, where: str) -> Split | None:
    split = split_named(cell)
    if cell and not split:
        raise ShipsightError(f"{where}: the split '{cell}' is not one of train, val and test")
    return split
