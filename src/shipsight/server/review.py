"""The routes through which a person confirms or corrects proposed labels."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, StringConstraints

from shipsight.core.errors import ShipsightError
from shipsight.core.files import images_under
from shipsight.core.images import load_photo
from shipsight.core.progress import Progress
from shipsight.data.labels import label_key
from shipsight.labelling.table import ProposalTable
from shipsight.model.calibration import UnknownReason
from shipsight.model.model import Model
from shipsight.reports.pictures import encoded, fitted
from shipsight.server.review_queue import Listed, identity_of, photos_to_review

_PAGE, _SIDE = 200, 1200

Label = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]


class Waiting(BaseModel):
    id: str
    path: str
    proposed: str
    confidence: float
    unknown: bool
    unknown_reason: UnknownReason | None


class Tally(BaseModel):
    confirmed: int
    remaining: int
    classes: list[str]  # the model's, and then the others that the table has
    model_classes: list[str]


class Queue(Tally):
    waiting: list[Waiting]  # most useful first


class Confirmation(BaseModel):
    label: Label  # empty to take one back
    previous: Label = ""  # what the sender believes it replaces

    def among(self, classes: list[str]) -> str:
        """The label, spelt as the class is if it names one."""
        return {label_key(name): name for name in classes}.get(label_key(self.label), self.label)


class Saved(Tally):
    label: str


def review_routes(model: Model, folder: Path, labels: Path | None, progress: Progress) -> APIRouter:
    if not (folder.is_dir() and any(images_under(folder))):
        raise ShipsightError(f"found no photos in the folder {folder}")
    table = ProposalTable(labels or folder / "labels.csv")
    photos = photos_to_review(model, folder, table, progress)
    progress.say(f"Labels are saved to {table.path}, which `shipsight train` reads.")
    router = APIRouter(prefix="/review")

    def photo_with(identity: str) -> Listed:
        """Photos are asked for by identity, so no request can name a file, or reach one that its sender never saw."""
        photo = photos.get(identity)
        if not photo or identity_of(photo.path) != identity:
            raise HTTPException(404, "that photo has changed or is no longer served, so nothing was saved")
        return photo

    def state() -> tuple[Tally, list[str]]:
        given = {row["path"]: row["label"] for row in table.rows() if row["label"]}
        waiting = [identity for identity, photo in photos.items() if photo.name not in given]
        spellings = {label_key(name): name for name in [*sorted(given.values()), *model.classes]}
        tally = Tally(
            confirmed=len(photos) - len(waiting),
            remaining=len(waiting),
            classes=list(dict.fromkeys([*model.classes, *spellings.values()])),
            model_classes=model.classes,
        )
        return tally, waiting

    @router.get("")
    def queue(limit: Annotated[int, Query(ge=0)] = _PAGE) -> Queue:
        """The next photos that have no label, with the served model's answers."""
        tally, waiting = state()
        listed = [
            Waiting(**dict(proposal) | {"id": identity, "path": photos[identity].name})
            for identity in waiting[:limit]
            if (proposal := photos[identity].proposal(model))
        ]
        return Queue(**dict(tally), waiting=listed)

    @router.get("/{identity}/photo", response_class=Response)
    def photo(identity: str) -> Response:
        pixels = load_photo(photo_with(identity).path, side=_SIDE).pixels
        return Response(
            encoded(fitted(pixels, _SIDE), quality=90), media_type="image/jpeg", headers={"Cache-Control": "no-store"}
        )

    @router.put("/{identity}")
    def confirm(identity: str, given: Confirmation) -> Saved:
        """The label is on disk when this returns. It gets 409 if the photo's label is not `previous`."""
        label = given.among(model.classes)
        table.confirm(photo_with(identity).name, label, given.previous)
        return Saved(**dict(state()[0]), label=label)

    return router
