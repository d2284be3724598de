"""The table of proposed labels. `train` reads only its `label` column, which stays empty until a person fills it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from shipsight.core.errors import ShipsightError
from shipsight.core.outputs import append_whole, check_writable, write_whole, writing
from shipsight.core.results import Proposal
from shipsight.core.sheets import csv_bytes, from_cell
from shipsight.data.tables import read_rows

Row = dict[str, str]

COLUMNS = ["path", "label", "group", "proposed", "confidence", "worth"]


class ProposalTable:
    """Every change starts from the file as it is now, under a lock, so nobody's edits are lost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.suffix.lower() != ".csv":
            raise ShipsightError(f"the table of labels must be a .csv file, not {path}")
        check_writable(path)
        self.rows()

    def rows(self) -> list[Row]:
        return self._read()[1]

    def photo(self, row: Row) -> Path:
        return self.path.parent / row["path"].replace("\\", "/")

    def merge(self, proposals: Iterable[Proposal]) -> None:
        """Adds new photos and renews the proposals for listed ones. Labels and groups stay as they are."""
        with self._editing() as rows:
            listed = {self.photo(row).resolve(): row for row in rows}
            for proposal in proposals:
                fresh = self._row(proposal)
                if row := listed.get(Path(proposal.path).resolve()):
                    row.update({key: fresh[key] for key in ("proposed", "confidence", "worth")})
                else:
                    rows.append(fresh)
            rows.sort(key=lambda row: -worth_of(row))

    def append(self, proposal: Proposal) -> None:
        with self._lock():
            with self.path.open("a+b") as file:
                file.seek(0)
                first = file.readline()
                file.seek(max(0, self.path.stat().st_size - 1))
                as_written = first == csv_bytes([COLUMNS]) and file.read() == b"\n"
            if as_written:
                append_whole(self.path, csv_bytes([self._row(proposal).values()]))
                return
        self.merge([proposal])

    def confirm(self, name: str, label: str) -> bool:
        """An empty label takes a confirmation back. False if no row has that path."""
        with self._editing() as rows:
            found = [row for row in rows if row["path"] == name]
            for row in found:
                row["label"] = label
        return bool(found)

    def _row(self, proposal: Proposal) -> Row:
        name = Path(os.path.relpath(Path(proposal.path).resolve(), self.path.parent.resolve())).as_posix()
        values = (
            name,
            "",
            proposal.group or "",
            proposal.proposed,
            f"{proposal.confidence:.3f}",
            f"{proposal.worth:.4f}",
        )
        return dict(zip(COLUMNS, values, strict=True))

    def _read(self) -> tuple[list[str], list[Row]]:
        header, *lines = (self.path.exists() and read_rows(self.path)) or [COLUMNS]
        header = [name.lower() if name.lower() in COLUMNS else name for name in header]
        if (
            not set(COLUMNS) <= set(header)
            or len(set(header)) < len(header)
            or any(any(line[len(header) :]) for line in lines)
        ):
            raise ShipsightError(f"{self.path} is not a table of proposed labels, so it won't be changed; name another")
        return header, [
            dict(zip(header, map(from_cell, line + [""] * len(header)), strict=False)) for line in lines if any(line)
        ]

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with writing(self.path), FileLock(self.path.with_name(f".{self.path.name}.lock")):
            yield

    @contextmanager
    def _editing(self) -> Iterator[list[Row]]:
        with self._lock():
            header, rows = self._read()
            yield rows
            write_whole(self.path, csv_bytes([header, *([row.get(name, "") for name in header] for row in rows)]))


def worth_of(row: Row) -> float:
    try:
        return float(row["worth"].replace(",", "."))
    except ValueError:
        return 0
