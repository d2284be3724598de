"""The cells of a CSV file, a workbook or a JSON Lines file, as text."""

import csv
import io
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.files import is_image_name
from shipsight.core.text import decode_text, read_bytes
from shipsight.data.sheets import from_cell

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
ROWS_TO_INSPECT = 50

Row = list[str]


class Sheet(NamedTuple):
    rows: list[Row]
    title: str = ""
    encoding: str = "UTF-8"


def read_sheets(table: Path) -> list[Sheet]:
    if table.suffix.lower() == ".xlsx":
        return _workbook(table)
    text = decode_text(read_bytes(table), table)
    rows = _json_rows(text.content, table) if table.suffix.lower() == ".jsonl" else _csv_rows(text.content, table)
    return [Sheet(rows, encoding=text.encoding)]


def names_an_image(row: Row) -> bool:
    # A title or comment line may end in a file name too, but it stands alone.
    return sum(map(bool, row)) > 1 and any(map(is_image_name, row))


def _csv_rows(text: str, table: Path) -> list[Row]:
    def parse(delimiter: str, strict: bool) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
        return ([from_cell(cell.strip()) for cell in row] for row in reader)

    def fit(delimiter: str) -> tuple[int, int]:
        rows = list(islice(parse(delimiter, False), ROWS_TO_INSPECT))
        return sum(map(names_an_image, rows)), sum(len(row) > 1 for row in rows)

    try:
        return list(parse(max("\t;,", key=fit), True))
    except csv.Error as error:
        raise ShipsightError(f"{table} is not a valid table; look for an unmatched quote ({error})") from None


def _json_rows(text: str, table: Path) -> list[Row]:
    try:
        records = [dict(json.loads(line)) for line in io.StringIO(text, newline=None) if line.strip()]
    except (ValueError, TypeError, RecursionError) as error:
        raise ShipsightError(f"{table} must have one JSON object on each line: {error}") from None
    header = list(dict.fromkeys(key for record in records for key in record))
    return [list(map(_text, row)) for row in [header, *([record.get(key) for key in header] for record in records)]]


def _workbook(table: Path) -> list[Sheet]:
    import openpyxl

    content, sheets = io.BytesIO(read_bytes(table)), []
    try:
        for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some writers record a wrong extent, which would cut the table short.
            sheets.append(Sheet([[from_cell(_text(cell)) for cell in row] for row in sheet.values], sheet.title))
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise ShipsightError(f"{table} is not a readable .xlsx workbook: {first_line(error)}") from None
    return [sheet for sheet in sheets if any(map(names_an_image, sheet.rows))] or sheets[:1]


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip().encode(errors="backslashreplace").decode()
