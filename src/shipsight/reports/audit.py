"""The page that `audit --report` writes."""

from pathlib import Path

from shipsight.core.progress import Progress
from shipsight.core.results import Audit
from shipsight.reports.pages import thumbnails, write_page

_SETS_SHOWN, _PHOTOS_IN_SET, _PHOTOS_SHOWN = 40, 4, 120


def write_audit(path: Path, result: Audit, progress: Progress) -> None:
    findings = [
        (title, advice, len(sets), [_varied(members) for members in sets[:_SETS_SHOWN]])
        for title, advice, sets in result.findings()
    ]
    suspects, proposals = result.suspects[:_PHOTOS_SHOWN], result.proposals[:_PHOTOS_SHOWN]
    photos = [photo for *_, sets in findings for members in sets for photo in members] + suspects
    cuts = list({(photo.path, photo.box) for photo in photos} | {(item.path, None) for item in proposals})
    pictures = dict(zip(cuts, thumbnails([(Path(name), box) for name, box in cuts], progress, 320), strict=True))
    write_page(
        path, "audit", result=result, findings=findings, suspects=suspects, proposals=proposals, pictures=pictures
    )


def _varied(members: list) -> list:
    """A few members, starting with one of each label and split."""
    firsts = list({(photo.label, photo.split): photo for photo in reversed(members)}.values())[::-1]
    return (firsts + [photo for photo in members if photo not in firsts])[:_PHOTOS_IN_SET]
