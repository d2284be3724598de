"""Boxes that a table gives, a row each."""

import re
from pathlib import Path

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.data.examples import Example, LabelledBox
from shipsight.data.readers.boxes import Drawn, box_from, numbers
from shipsight.data.readers.cells import Row
from shipsight.data.readers.columns import Columns
from shipsight.data.readers.listing import Listing
from shipsight.data.readers.names import most_held_out

_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


class TableBoxes:
    """Gathers the rows of each photo, in a table that has columns for boxes."""

    def __init__(self, columns: Columns, rows: dict[int, Row], table: Path) -> None:
        self._columns = columns
        self.drawn: dict[Path, Drawn] = {}
        cells = [cell for row in rows.values() for role in columns.box_form if (cell := columns.cell(row, role))]
        marked = [cell for cell in cells if re.search("[.,]", cell)]
        if marked and len(marked) < len(cells) and all(map(_THOUSANDS.fullmatch, marked)):
            raise ShipsightError(
                f"{table}: '{marked[0]}' could be a decimal or thousands; write its boxes with no thousands mark"
            )
        self._in_fractions = bool(marked) and all(
            re.fullmatch(r"-?0*([.,]\d*)?|1([.,]0*)?|.*e-\d+", cell, re.I) for cell in cells
        )

    def add(self, example: Example, row: Row, where: str, listing: Listing) -> bool:
        """False for a row that stands for a whole photo."""
        form = self._columns.box_form
        cells = [self._columns.cell(row, role) for role in form]
        if not form or bool(example.label) != any(cells):
            return False
        if example.label and not all(cells):
            listing.unreadable.append(Unreadable(path=str(example.path), error=f"its box lacks a corner ({where})"))
            return True
        size = [self._columns.cell(row, f"image_{side}") for side in ("width", "height")]
        fresh = Drawn(
            example.path,
            numbers(size, where) if all(size) else (),
            group=example.group,
            in_fractions=self._in_fractions,
        )
        drawn = self.drawn.setdefault(example.path, fresh)
        drawn.split = most_held_out([drawn.split, example.split])
        if example.label:
            x, y, across, down = numbers(cells, where)
            if "centre_x" in form:
                x, y = x - across / 2, y - down / 2
            corners = (x, y, x + across, y + down) if "width" in form else (x, y, across, down)
            drawn.objects.append(LabelledBox(example.label, box_from(corners, where)))
        return True
