"""Writes CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable

# Our own table of proposed labels, which its columns identify.
PROPOSAL_COLUMNS = ["path", "label", "group", "proposed", "confidence", "worth"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def csv_line(values: Iterable[object], separator: str = ",") -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(map(_to_cell, values))
    return line.getvalue().removesuffix("\r\n") + "\n"


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = "".join(map(csv_line, rows))
    return text.encode(codec_for(text), "backslashreplace")


def codec_for(text: str) -> str:
    """Excel takes UTF-8 for the local code page unless it is marked. Plain ASCII is spared the mark, for scripts."""
    return "utf_8" if text.isascii() else "utf_8_sig"


def from_cell(cell: str) -> str:
    """Takes off the apostrophe that writing put on."""
    return cell[1:] if cell.startswith("'") and _runs(cell) else cell


def _to_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return round(value, 4)
    return f"'{value}" if isinstance(value, str) and _runs(value) else value


def _runs(text: str) -> bool:
    return text.lstrip("' ").startswith(_FORMULA_STARTS)
