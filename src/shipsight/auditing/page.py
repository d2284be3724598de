"""The page that `audit --report` writes."""

from pathlib import Path

from shipsight.auditing.results import Audit
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.reports.pages import thumbnails, write_page

# These get pictures. The page lists all the rest by name.
_SHOWN = {"sets": 40, "in_set": 4, "photos": 120}


def write_audit(path: Path, result: Audit, progress: Progress) -> None:
    sets = [members for *_, found in result.findings() for members in found[: _SHOWN["sets"]]]
    photos = [photo for members in sets for photo in members[: _SHOWN["in_set"]]] + result.suspects[: _SHOWN["photos"]]
    proposed = {(item.path, None) for item in result.proposals[: _SHOWN["photos"]]}
    crops = list({(photo.path, photo.box) for photo in photos} | proposed)
    pictures = dict(zip(crops, thumbnails([Crop(name, box) for name, box in crops], progress, 320), strict=True))
    write_page(path, "audit", result=result, shown=_SHOWN, pictures=pictures)
