"""The table of proposed labels. `train` reads only its `label` column, which stays empty until a person fills it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from pydantic import BaseModel

from shipsight.core.errors import ShipsightError
from shipsight.core.files import is_lookouts_crops
from shipsight.core.outputs import append_whole, check_writable, writing
from shipsight.data.labels import label_key
from shipsight.data.shared_table import Row, SharedTable
from shipsight.data.sheets import PROPOSAL_COLUMNS
from shipsight.model.calibration import UnknownReason

IN_BULK = "in_bulk"
_OTHER_TABLES = ".tables"


class Proposal(BaseModel):
    path: str
    proposed: str
    confidence: float
    unknown: bool
    unknown_reason: UnknownReason | None = None
    worth: float  # Higher is more worth a person's time.
    group: str | None = None


class Change(NamedTuple):
    name: str  # the photo's, in the table
    label: str  # empty to take one back
    previous: str = ""  # It is refused if somebody has changed the label from this.


class ProposalTable:
    """Every change starts from the file as it is now, under a lock, so nobody's edits are lost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.suffix.lower() != ".csv":
            raise ShipsightError(f"the table of labels must be a .csv file, not {path}")
        check_writable(path)
        self.rows()

    def rows(self) -> list[Row]:
        return list(self._read().rows.values())

    def photo(self, row: Row) -> Path:
        return self.path.parent / row["path"].replace("\\", "/")

    def merge(self, proposals: Iterable[Proposal]) -> None:
        """Adds new photos at the end, and renews the proposals for listed ones. Labels and groups stay as they are."""
        with self._editing() as table:
            listed = {self.photo(row).resolve(): number for number, row in table.rows.items()}
            new = []
            for proposal in proposals:
                row, number = self._row(proposal), listed.get(Path(proposal.path).resolve())
                if number is None:
                    new.append(row)
                else:
                    table.set(number, {key: row[key] for key in ("proposed", "confidence", "worth")})
            table.save(new)
        # A lookout deletes old crops, and must know every table that may give one a label.
        for folder in {self.photo(row).parent for row in self.rows()}:
            if is_lookouts_crops(folder.resolve()) and self.path.resolve() not in _tables_of(folder):
                append_whole(folder / _OTHER_TABLES, os.fsencode(self.path.resolve()) + b"\n")

    def append(self, proposals: Iterable[Proposal]) -> None:
        """For photos that can't be listed yet. The table's rows are not parsed."""
        with self._editing() as table:
            table.save(map(self._row, proposals))

    def confirm(self, changes: list[Change], in_bulk: bool = False) -> None:
        """Makes all of them or none. `in_bulk` marks labels that a person accepted without seeing the photos."""
        with self._editing() as table:
            listed: dict[str, dict[int, str]] = defaultdict(dict)
            for number, row in table.rows.items():
                listed[row["path"]][number] = row["label"]
            if in_bulk:
                table.add_columns([IN_BULK])
            mark = {IN_BULK: "yes" * in_bulk} if IN_BULK in table.header else {}
            for name, label, previous in changes:
                if name not in listed:
                    raise ShipsightError(f"{name} is no longer listed in {self.path.name}, so nothing was saved")
                present = max(listed[name].values())
                if label_key(present) not in (label_key(previous), label_key(label)):
                    state = f"labelled '{present}'" if present else "unlabelled"
                    raise ShipsightError(f"{name} was {state} somewhere else in the meantime, and stays so")
                for number in listed[name]:
                    table.set(number, {"label": label} | mark)
            table.save()

    def labelled(self) -> set[Path]:
        """The photos in this table's folder that have a label, here or in another table."""
        tables = [ProposalTable(path) for path in _tables_of(self.path.parent) if path.exists()]
        return {table.photo(row).resolve() for table in tables for row in table.rows() if row["label"]}

    def delete_unlabelled(self, photos: list[Path]) -> list[Path]:
        """Deletes them with their rows, but for any that have just been given a label."""
        if not photos:
            return []
        with self._editing() as table:
            labelled = self.labelled()
            doomed = {path.resolve(): path for path in photos if path.resolve() not in labelled}
            table.remove(number for number, row in table.rows.items() if self.photo(row).resolve() in doomed)
            table.save()
            for path in doomed.values():
                path.unlink(missing_ok=True)
        return list(doomed.values())

    def _row(self, proposal: Proposal) -> dict[str, object]:
        name = Path(os.path.relpath(Path(proposal.path).resolve(), self.path.parent.resolve())).as_posix()
        figures = round(proposal.confidence, 3), round(proposal.worth, 4)
        return dict(zip(PROPOSAL_COLUMNS, (name, "", proposal.group or "", proposal.proposed, *figures), strict=True))

    def _read(self) -> SharedTable:
        return SharedTable(self.path, PROPOSAL_COLUMNS, "proposed labels")

    @contextmanager
    def _editing(self) -> Iterator[SharedTable]:
        with writing(self.path), FileLock(self.path.with_name(f".{self.path.name}.lock")):
            yield self._read()


def _tables_of(folder: Path) -> set[Path]:
    listed = (folder / _OTHER_TABLES).read_bytes().splitlines() if (folder / _OTHER_TABLES).exists() else []
    return {(folder / "labels.csv").resolve(), *(Path(os.fsdecode(line)) for line in listed)}
