"""Labelled data as a program holds it: a DataFrame, or images beside their labels.

It is written out as a table, so that it is read as a file is, by the one reader.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from shipsight.core.errors import ImageError, ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.images import load_photo
from shipsight.core.inputs import as_source, is_one_picture, sources_in
from shipsight.core.parallel import map_ahead
from shipsight.data.examples import Dataset, Sources
from shipsight.data.sheets import csv_bytes
from shipsight.data.sources import read_sources

_NAME = "the data"
_MISSING = ("None", "nan", "<NA>", "NaT")
_ANY_SIDE = 1 << 20


@contextmanager
def as_sources(
    data: Any,
    labels: Iterable[Any] | None,
    groups: Iterable[Any] | None,
    images: StrPath | None,
    classes: Iterable[str] = (),
) -> Iterator[Sources]:
    """Paths to data sets pass as they are. Pictures that are in memory become files for as long as this lasts."""
    data = list(data) if isinstance(data, Iterator) else data
    if labels is None and groups is None and not hasattr(data, "columns"):
        if not (isinstance(data, str | Dataset) or _are_paths(data)):
            raise ShipsightError("these images have no labels; give one for each, as labels=[...]")
        yield data
        return
    with tempfile.TemporaryDirectory() as scratch:
        table, columns = Path(scratch, "table.csv"), _columns(data, labels, groups)
        cells = [_cells(values, Path(scratch, str(at))) for at, values in enumerate(columns.values())]
        table.write_bytes(csv_bytes([list(columns), *zip(*cells, strict=True)]))
        try:
            dataset = read_sources(table, images or Path(), classes)
        except ShipsightError as error:
            raise ShipsightError(str(error).replace(str(table), _NAME)) from None
        dataset.notes = [note.replace(str(table), _NAME) for note in dataset.notes]
        for item in dataset.unreadable:
            item.error = item.error.replace(str(table), _NAME)
        yield dataset


def as_text(label: Any) -> str:
    value = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(value, str):
        return value
    # A column of whole numbers with a gap in it is of floats.
    return "" if str(value) in _MISSING else str(value).removesuffix(".0")


def _are_paths(data: Any) -> bool:
    return isinstance(data, os.PathLike) or all(isinstance(item, str | os.PathLike) for item in data)


def _columns(data: Any, labels: Iterable[Any] | None, groups: Iterable[Any] | None) -> dict[str, list[Any]]:
    if labels is None and groups is None:
        return {str(name): list(data[name]) for name in data.columns}
    if labels is None or isinstance(labels, str):
        raise ShipsightError("`labels` must hold a label for each image")
    columns = {"path": list(sources_in(data)), "label": list(labels)} | (
        {} if groups is None else {"group": list(groups)}
    )
    if len({len(values) for values in columns.values()}) > 1:
        counts = ", ".join(f"{len(values):,} {name}s" for name, values in columns.items())
        raise ShipsightError(f"each image needs one label, but there are {counts.replace('paths', 'images')}")
    return columns


def _cells(values: list[Any], stem: Path) -> list[str]:
    def cell(item: tuple[int, Any]) -> str:
        row, value = item
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if not is_one_picture(value) or getattr(value, "ndim", 2) < 2:
            return as_text(value)
        try:
            pixels = load_photo(as_source(value), side=_ANY_SIDE).pixels
        except ImageError as error:
            raise ShipsightError(f"image {row} can't be read: {error}") from None
        Image.fromarray(pixels).save(path := f"{stem}-{row}.png", compress_level=1)
        return path

    return list(map_ahead(cell, enumerate(values)))
