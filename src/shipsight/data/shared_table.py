"""Changes a CSV file that a person also edits. All but the cells that change stays as it was, byte for byte."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.outputs import append_whole, write_whole
from shipsight.core.text import decode_text, read_bytes
from shipsight.data.sheets import codec_for, csv_line, from_cell

Row = dict[str, str]

_LINES_ABOVE_HEADER = 50


class SharedTable:
    """The file as it is now. It must have `columns`, in any order and case, and starts out with them."""

    def __init__(self, path: Path, columns: Sequence[str], what: str) -> None:
        self._path, self._what = path, what
        self._on_disk = read_bytes(path) if path.exists() else b""
        self._text, self._codec = decode_text(self._on_disk, path)
        if not self._text.strip():
            self._text = csv_line(columns)
        for self._separator in ",;\t":
            for number, (raw, cells) in enumerate(islice(self._parse(strict=False), _LINES_ABOVE_HEADER)):
                self.header = [name.lower() for name in cells]
                if all(self.header.count(name) == 1 for name in columns):
                    self._header_at, self._newline = number, raw[len(raw.rstrip("\r\n")) :] or "\n"
                    return
        raise self._refusal(f"it needs one of each of the columns {', '.join(columns)}")

    @property
    def rows(self) -> dict[int, Row]:
        """Each under the number that `set` takes."""
        below = list(enumerate(self._records))[self._header_at + 1 :]
        if any(any(cells[len(self.header) :]) for _, (_, cells) in below):
            raise self._refusal("a row has more cells than there are headings")
        blanks = [""] * len(self.header)
        return {
            number: dict(zip(self.header, map(from_cell, cells + blanks), strict=False))
            for number, (_, cells) in below
            if any(cells) and [cell.lower() for cell in cells] != self.header
        }

    def set(self, number: int, values: Mapping[str, object]) -> None:
        raw, parsed = self._records[number]
        line, mark = raw.rstrip("\r\n"), self._separator
        cells = re.findall(f'{mark}( *"(?:[^"]|"")*"|[^{mark}]*)', mark + line)
        for name, value in values.items():
            column = self.header.index(name)
            cells += [""] * (column + 1 - len(cells))
            cells[column] = self._cell(value)
        self._records[number] = mark.join(cells) + raw[len(line) :], parsed

    def add_columns(self, names: list[str]) -> None:
        if lacking := [name for name in names if name not in self.header]:
            self.header += lacking
            self.set(self._header_at, {name: name for name in lacking})

    def remove(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._records[number] = "", []

    def save(self, new_rows: Iterable[Mapping[str, object]] = ()) -> None:
        """Writes what was `set`, and adds rows at the end. A column that they have and the table lacks is added."""
        new_rows = list(new_rows)
        self.add_columns([name for row in new_rows[:1] for name in row])
        # A long table is parsed only if a cell of it changes.
        text = "".join(raw for raw, _ in self._records) if "_records" in vars(self) else self._text
        if new_rows and not text.endswith(("\r", "\n")):
            text += self._newline
        lines = (self._separator.join(self._cell(row.get(name)) for name in self.header) for row in new_rows)
        content = self._encoded(text + "".join(line + self._newline for line in lines))
        if not (self._on_disk and content.startswith(self._on_disk)):
            write_whole(self._path, content)
        elif added := content[len(self._on_disk) :]:
            append_whole(self._path, added)

    def _encoded(self, text: str) -> bytes:
        """In the file's own encoding, as long as that can hold the text and Excel can tell what it is."""
        with suppress(UnicodeEncodeError):
            if not self._on_disk.isascii():
                return text.encode(self._codec)
        return text.encode(codec_for(text), "backslashreplace")

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """To a spreadsheet that wrote them, 0.500 is five hundred."""
        return self._separator != "," and bool(re.search(r"[;\t]-?\d+,\d+(?![^;\t\r\n])", self._text))

    @cached_property
    def _records(self) -> list[tuple[str, list[str]]]:
        return list(self._parse(strict=True))

    def _parse(self, strict: bool) -> Iterator[tuple[str, list[str]]]:
        """Each record's own text, and its cells."""
        text, start = io.StringIO(self._text, newline=""), 0
        try:
            for cells in csv.reader(text, delimiter=self._separator, skipinitialspace=True, strict=strict):
                yield self._text[start : (start := text.tell())], [cell.strip() for cell in cells]
        except csv.Error as error:
            raise self._refusal(f"look for an unmatched quote ({error})") from None

    def _cell(self, value: object) -> str:
        cell = "" if value in (None, "") else csv_line([value], self._separator).removesuffix("\n")
        return cell.replace(".", ",") if isinstance(value, float) and self._has_decimal_commas else cell

    def _refusal(self, cause: str) -> ShipsightError:
        return ShipsightError(f"{self._path} is not a table of {self._what}, so it won't be changed: {cause}")
