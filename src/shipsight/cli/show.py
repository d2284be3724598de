"""Puts results on standard output. Users' text is never read as markup, escape codes or formulas."""

import json
from collections.abc import Iterable, Sequence

import typer
from pydantic import BaseModel
from rich.cells import cell_len

from shipsight.core.metrics import Interval
from shipsight.core.progress import Progress, count, printable
from shipsight.core.results import Unreadable

_UNREADABLE_LINES = 20


def say(text: str = "") -> None:
    print(printable(text))


def as_json(result: BaseModel, indent: int | None = 2) -> str:
    return json.dumps(result.model_dump(), indent=indent, ensure_ascii=False)


def percent(share: float | None, digits: int = 0) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def span(interval: Interval | None) -> str:
    return "-" if interval is None else f"{100 * interval[0]:.0f}-{interval[1]:.0%}"


def padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  " + "  ".join(map(padded, line, widths)).rstrip())


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text


def finish(unreadable: list[Unreadable]) -> None:
    """Names the files that could not be read, and makes the exit status 1 if there are any."""
    for item in unreadable[:_UNREADABLE_LINES]:
        Progress(True).say(f"{item.path}: {item.error}")
    if unreadable:
        more = "; --json lists them all" if len(unreadable) > _UNREADABLE_LINES else ""
        Progress(True).say(f"{count(len(unreadable), 'file')} could not be read{more}.")
        raise typer.Exit(1)
