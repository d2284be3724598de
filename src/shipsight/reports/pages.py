"""Renders a template. Users' text is escaped, and a page may load nothing from outside itself."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from shipsight.core.errors import Unreadable
from shipsight.core.images import Crop, decode
from shipsight.core.outputs import check_destination, write_whole
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.core.words import confidence, count, duration, flag, percent, place, points, span
from shipsight.reports.pictures import data_address, fitted

_SIGNATURE = b"<!-- shipsight -->"

_templates = Environment(
    loader=PackageLoader("shipsight.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    {show.__name__: show for show in (confidence, count, duration, flag, percent, place, points, span)}
)


def render(template: str, **values: object) -> bytes:
    return _templates.get_template(f"{template}.html").render(values).encode(errors="backslashreplace")


def check_page(path: Path) -> None:
    check_destination(path, _SIGNATURE, "report")


def write_page(path: Path, template: str, **values: object) -> None:
    check_page(path)
    write_whole(path, render(template, **values))


def thumbnails(crops: Sequence[Crop], progress: Progress, side: int = 260) -> list[str]:
    def thumbnail(crop: Crop) -> str:
        photo = decode(crop, side)
        # Unreadable if it changed after it was checked; the page then shows its name alone.
        return "" if isinstance(photo, Unreadable) else data_address(fitted(photo.pixels, side))

    return list(progress.track(map_ahead(thumbnail, crops), "Making thumbnails", len(crops)))
