"""The routes through which a person confirms or corrects proposed labels."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, StringConstraints

from shipsight.auditing.worth import propose
from shipsight.core.errors import ShipsightError
from shipsight.core.files import images_under
from shipsight.core.images import load_photo
from shipsight.core.pictures import encoded, fitted
from shipsight.core.progress import Progress
from shipsight.core.words import count
from shipsight.data.labels import label_key
from shipsight.data.proposals import ProposalTable, worth_of
from shipsight.recognizer.recognizer import Recognizer

_PAGE, _SIDE = 200, 1200


class Waiting(BaseModel):
    id: int
    path: str
    proposed: str
    confidence: str


class Queue(BaseModel):
    confirmed: int
    remaining: int
    classes: list[str]
    waiting: list[Waiting]  # most useful first


class Confirmation(BaseModel):
    label: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]  # empty to take one back


def review_routes(model: Recognizer, folder: Path, labels: Path | None, progress: Progress) -> APIRouter:
    photos = list(images_under(folder)) if folder.is_dir() else []
    if not photos:
        raise ShipsightError(f"found no photos in the folder {folder}")
    table = ProposalTable(labels or folder / "labels.csv")
    listed = {table.photo(row).resolve() for row in table.rows()}
    proposals, unreadable = propose(model, (path for path in photos if path.resolve() not in listed), progress)
    table.merge(proposals)
    if unreadable:
        progress.say(f"Left out {count(len(unreadable), 'unreadable file')}, such as {unreadable[0].path}.")
    progress.say(f"Labels are saved to {table.path}, which `shipsight train` reads.")
    # Photos are asked for by number, so no request can name a file.
    inside = {path.resolve() for path in photos}
    rows = [row for row in sorted(table.rows(), key=lambda row: -worth_of(row)) if table.photo(row).resolve() in inside]
    router = APIRouter(prefix="/review")

    def row_at(number: int) -> dict[str, str]:
        if not 0 <= number < len(rows):
            raise HTTPException(404, "there is no such photo")
        return rows[number]

    @router.get("")
    def queue(after: int = -1) -> Queue:
        """The next photos that have no label."""
        given = {row["path"]: row["label"] for row in table.rows() if row["label"]}
        waiting = [(number, row) for number, row in enumerate(rows) if row["path"] not in given]
        return Queue(
            confirmed=len(rows) - len(waiting),
            remaining=len(waiting),
            classes=list(dict.fromkeys([*model.classes, *sorted(given.values())])),
            waiting=[
                Waiting.model_validate(row | {"id": number})
                for number, row in [item for item in waiting if item[0] > after][:_PAGE]
            ],
        )

    @router.get("/{number}/photo", response_class=Response)
    def photo(number: int) -> Response:
        pixels = load_photo(table.photo(row_at(number)), side=_SIDE).pixels
        return Response(
            encoded(fitted(pixels, _SIDE), quality=90), media_type="image/jpeg", headers={"Cache-Control": "no-store"}
        )

    @router.put("/{number}")
    def confirm(number: int, given: Confirmation) -> Confirmation:
        """The label is on disk when this returns."""
        label = {label_key(name): name for name in model.classes}.get(label_key(given.label), given.label)
        if not table.confirm(row_at(number)["path"], label):
            raise HTTPException(409, f"that photo's row has been removed from {table.path.name}")
        return Confirmation(label=label)

    return router
