"""Which column of a table plays each role: by its heading, or else by what it holds."""

import re
from functools import cached_property
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import is_image_name
from shipsight.core.words import some
from shipsight.data.examples import Split
from shipsight.data.readers.cells import Row
from shipsight.data.readers.listing import NO_IMAGE_COLUMN, NothingToRead
from shipsight.data.readers.names import means_no_class, most_held_out, other_words, split_in

# Within a role, the earlier name wins: a table may have both `label` and `type`.
_HEADINGS = {
    "path": "path filepath imagepath image filename file imagename imagefile img photo picture imageid id name",
    "label": "label labels labelname classname class categoryname category shiptype vesseltype boattype type "
    "target choice",
    "split": "split set subset partition",
    "group": "group groupid",
    "left": "xmin x1 left bboxx bboxxmin bboxleft",
    "top": "ymin y1 top bboxy bboxymin bboxtop",
    "right": "xmax x2 right bboxxmax",
    "bottom": "ymax y2 bottom bboxymax",
    "centre_x": "xcenter xcentre centerx centrex cx xc",
    "centre_y": "ycenter ycentre centery centrey cy yc",
    "width": "bboxwidth bboxw boxwidth width w",
    "height": "bboxheight bboxh boxheight height h",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
}
_KNOWN = {name for names in _HEADINGS.values() for name in names.split()}
_BOX_FORMS = [
    ("left", "top", "right", "bottom"),
    ("left", "top", "width", "height"),
    ("centre_x", "centre_y", "width", "height"),
]
_PACKED_BOXES = {"bbox", "bboxes", "box", "boxes", "objects", "regionshapeattributes", "encodedpixels"}
_YES, _NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no", ""}


def heading_key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def known_headings(row: Row) -> int:
    return len(_KNOWN.intersection(map(heading_key, row)))


class Columns:
    def __init__(self, table: Path, header: Row, rows: list[Row]) -> None:
        """`rows` are those that name a photo, if any can be told by its suffix."""
        self._table, self.header, self.keys = table, header, list(map(heading_key, header))
        filled = {
            at: [row[at] for row in rows if any(row[at : at + 1])] for at in range(max(map(len, rows), default=0))
        }
        self._filled = {at: cells for at, cells in filled.items() if cells}
        self.roles = self._by_heading()
        with_images = [at for at, cells in self._filled.items() if any(map(is_image_name, cells))]
        if with_images and self.roles.get("path") not in with_images:
            self.roles["path"] = with_images[0]
        if "path" not in self.roles:
            raise NothingToRead(table, NO_IMAGE_COLUMN)
        if header and max(self._filled, default=0) >= len(header):
            raise ShipsightError(
                f"{table} has rows with more cells than headings; put quotes around text with a separator"
            )
        self.box_form = self._box_form()
        rest = [at for at in self._filled if at not in with_images and at not in self.roles.values()]
        self.split_columns = [
            *filter(self._holds_splits, rest),
            *([self.roles["split"]] if "split" in self.roles else []),
        ]
        rest = [at for at in rest if at not in self.split_columns and not self._key(at).startswith("proposed")]
        self.one_hot = rest if "label" not in self.roles and self._is_one_hot(rest) else []
        self.guessed = "label" not in self.roles and len(rest) == 1
        if self.guessed:
            self.roles["label"] = rest[0]
        self.unexplained = [] if self.has_labels else [self._name(at) for at in rest]

    @property
    def has_labels(self) -> bool:
        return "label" in self.roles or bool(self.one_hot)

    def cell(self, row: Row, role: str) -> str:
        return cell_at(row, self.roles[role]) if role in self.roles else ""

    def labels(self, row: Row) -> list[str]:
        if self.one_hot:
            return [
                self.header[at]
                for at in self.one_hot
                if cell_at(row, at).lower() in _YES and not means_no_class(self.header[at])
            ]
        return list(filter(None, [self.cell(row, "label")]))

    def split(self, row: Row, where: str) -> Split | None:
        splits = []
        for at in self.split_columns:
            cell, flagged = cell_at(row, at), self._flags.get(at)
            if flagged:
                splits.append(flagged if cell.lower() in _YES else "test" if flagged == "train" else None)
            elif cell and not split_in(cell):
                raise ShipsightError(f"{where}: the split '{cell}' is not one of train, val and test")
            else:
                splits.append(split_in(cell))
        return most_held_out(splits)

    def _by_heading(self) -> dict[str, int]:
        roles = {}
        for role, names in _HEADINGS.items():
            if name := next((name for name in names.split() if name in self.keys), None):
                if self.keys.count(name) > 1:
                    raise ShipsightError(f"{self._table} has two columns headed '{name}'; rename one")
                roles[role] = self.keys.index(name)
        return roles

    def _box_form(self) -> tuple[str, ...]:
        if {"x0", "y0", "x1", "y1"} <= set(self.keys):
            paths = self._filled.get(self.roles["path"], [])
            # In `predict`'s answers for whole photos, the box only says where the model looked.
            if {"confidence", "unknown"} <= set(self.keys) and len(set(paths)) == len(paths):
                return ()
            self.roles |= dict(zip(_BOX_FORMS[0], map(self.keys.index, ("x0", "y0", "x1", "y1")), strict=True))
        form = next((form for form in _BOX_FORMS if set(form) <= self.roles.keys()), ())
        if form and "width" not in form:  # Beside four corners, these are the photo's.
            self.roles |= {f"image_{side}": self.roles[side] for side in ("width", "height") if side in self.roles}
        corners = self.roles.keys() & {"left", "top", "right", "bottom", "centre_x", "centre_y"}
        unanchored = {"x", "y"} <= set(self.keys) and {"width", "height"} <= self.roles.keys()
        packed = [key for key in self.keys if key in _PACKED_BOXES]
        packed += [
            self._key(at) for at, cells in self._filled.items() if re.match(r"""\[\{.*["'](x|points)["']""", cells[0])
        ]
        if not form and (len(corners) > 1 or unanchored or packed):
            raise ShipsightError(
                f"{self._table} has boxes in a form that is ambiguous or unknown ({some(packed or self.header, 10)}); "
                "give their corners the headings xmin, ymin, xmax and ymax, or export them as COCO"
            )
        return form

    def _holds_splits(self, at: int) -> bool:
        cells = self._filled[at]
        # A remark may mention a test. Other words are allowed only where the column has two splits.
        most_words = len(set(map(split_in, cells)) - {None}) > 1
        named = sum(bool(split_in(cell)) and len(other_words(cell)) <= most_words for cell in cells)
        is_only_other = "label" not in self.roles and len(self._filled) == 2
        return bool(self._flags.get(at)) or named == len(cells) or (2 * named > len(cells) and not is_only_other)

    @cached_property
    def _flags(self) -> dict[int, Split | None]:
        """The split that each column such as `is_test` marks."""
        headed = (at for at, name in enumerate(self.header) if set(other_words(name)) <= {"is", "in", "for"})
        return {at: split_in(self.header[at]) for at in headed if self._is_binary(at)}

    def _is_binary(self, at: int) -> bool:
        return all(cell.lower() in _YES or cell.lower() in _NO for cell in self._filled.get(at, "?"))

    def _is_one_hot(self, columns: list[int]) -> bool:
        return bool(self.header) and len(columns) > 1 and all(map(self._is_binary, columns))

    def _key(self, at: int) -> str:
        return cell_at(self.keys, at)

    def _name(self, at: int) -> str:
        return cell_at(self.header, at) or f"column {at + 1}"


def cell_at(row: Row, at: int) -> str:
    return row[at] if at < len(row) else ""
