"""Puts results on standard output. Users' text is never read as markup, escape codes or formulas."""

import json
from collections.abc import Iterable, Sequence

import typer
from pydantic import BaseModel
from rich.cells import cell_len

from shipsight.core.errors import Unreadable
from shipsight.core.progress import Progress
from shipsight.core.words import count, printable

_UNREADABLE_LINES = 20


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def as_json(result: BaseModel, indent: int | None = 2) -> str:
    return json.dumps(result.model_dump(), indent=indent, ensure_ascii=False)


def padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  " + "  ".join(map(padded, line, widths, strict=False)).rstrip())


def finish(unreadable: list[Unreadable]) -> None:
    """Names the files that could not be read, and makes the exit status 1 if there are any."""
    for item in unreadable[:_UNREADABLE_LINES]:
        Progress(True).say(f"{item.path}: {item.error}")
    if unreadable:
        more = "; --json lists them all" if len(unreadable) > _UNREADABLE_LINES else ""
        Progress(True).say(f"{count(len(unreadable), 'file')} could not be read{more}.")
        raise typer.Exit(1)
