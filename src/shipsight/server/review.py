"""The routes through which a person confirms or corrects proposed labels."""

import threading
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, FastAPI, HTTPException, Query, Response
from pydantic import BaseModel, StringConstraints

from shipsight.core.errors import ShipsightError
from shipsight.core.files import images_under
from shipsight.core.images import load_photo
from shipsight.core.progress import Progress
from shipsight.core.words import count
from shipsight.data.labels import label_key
from shipsight.inference.descriptions import Describer
from shipsight.labelling.desk import Desk, Standing
from shipsight.labelling.table import IN_BULK, ProposalTable
from shipsight.labelling.tray import Describes, Listed
from shipsight.model.calibration import UnknownReason
from shipsight.model.model import Model
from shipsight.reports.pictures import encoded, fitted

_PAGE, _SIDE, _TILE_SIDE = 200, 1200, 480

Label = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
Count = Annotated[int, Query(ge=0)]


class Shown(BaseModel):
    id: str
    path: str
    proposed: str  # empty if no class suits it
    confidence: float
    unknown: bool
    unknown_reason: UnknownReason | None
    label: str
    in_bulk: bool


class Tally(BaseModel):
    confirmed: int
    remaining: int
    arriving: int  # further photos, which are still being recognised
    classes: list[str]  # the model's, and then the others that the table has
    model_classes: list[str]
    estimate: float | None  # the share of this folder that the guesses get right
    checked: int  # the random photos that it rests on
    bulk_confidence: float | None  # from which their guesses were 98% right
    acceptable: int  # waiting photos that reach it


class Queue(Tally):
    waiting: list[Shown]  # most useful first


class Selection(Tally):
    photos: list[Shown]
    total: int


class Confirmation(BaseModel):
    label: Label  # empty to take one back
    previous: Label = ""  # what the sender believes it replaces

    def among(self, classes: list[str]) -> str:
        """The label, spelt as the class is if it names one."""
        return {label_key(name): name for name in classes}.get(label_key(self.label), self.label)


class Batch(BaseModel):
    labels: dict[str, Confirmation] = {}  # by id
    in_bulk: bool = False  # Nobody has looked at these.
    turned_down: dict[str, Label] = {}  # by id, a guess that is wrong
    skipped: list[str] = []


class Saved(Tally):
    label: str


def open_desk(
    model: Model | None, folder: Path, labels: Path | None, weights: Path | None, device: str, progress: Progress
) -> Desk:
    if not (folder.is_dir() and any(images_under(folder))):
        raise ShipsightError(f"found no photos in the folder {folder}")
    table = ProposalTable(labels or folder / "labels.csv")
    describer: Describes
    if model:
        describer = Describer(model)
    else:
        from shipsight.labelling.untaught import UntaughtDescriber

        describer = UntaughtDescriber(weights, device, progress)
    desk = Desk(model, describer, folder, table, progress)
    progress.say(f"Labels are saved to {table.path}, which `shipsight train` reads.")
    if desk.arriving:
        progress.say(f"You can start now. Still recognising {count(desk.arriving, 'photo')}.")
    return desk


def review_routes(desk: Desk) -> APIRouter:
    @asynccontextmanager
    async def catching_up(_: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        (thread := threading.Thread(target=desk.catch_up, args=[stop])).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    router = APIRouter(prefix="/review", lifespan=catching_up)

    def photo_with(identity: str) -> Listed:
        """Photos are asked for by identity, so no request can name a file, or reach one that its sender never saw."""
        if not (photo := desk.photo(identity)):
            raise HTTPException(404, "that photo has changed or is no longer served, so nothing was saved")
        return photo

    def tally(now: Standing) -> Tally:
        return Tally(
            confirmed=len(now.photos) - len(now.waiting),
            remaining=len(now.waiting),
            arriving=now.arriving,
            classes=now.classes,
            model_classes=desk.model_classes,
            estimate=now.guesses.estimate,
            checked=len(now.guesses.checked),
            bulk_confidence=now.guesses.bar,
            acceptable=len(now.acceptable()),
        )

    def shown(now: Standing, places: Iterable[int]) -> list[Shown]:
        places = list(places)
        return [
            Shown(
                **dict(proposal),
                id=now.photos[at].identity,
                label=now.rows[at]["label"],
                in_bulk=bool(now.rows[at].get(IN_BULK)),
            )
            for at, proposal in zip(places, now.proposals(places), strict=True)
        ]

    def selection(now: Standing, places: Iterable[int], total: int | None = None) -> Selection:
        photos = shown(now, places)
        return Selection(**dict(tally(now)), photos=photos, total=len(photos) if total is None else total)

    @router.get("")
    def queue(limit: Count = _PAGE) -> Queue:
        """The next photos that have no label, with guesses from the labels so far."""
        now = desk.standing()
        return Queue(**dict(tally(now)), waiting=shown(now, now.questions()[:limit]))

    @router.get("/alike")
    def alike(turn: Count = 0) -> Selection:
        """Waiting photos that are likely all of one class. Each `turn` gives another set."""
        now = desk.standing()
        grids = now.grids()
        return selection(now, grids[turn % len(grids)].photos if grids else ())

    @router.get("/sample")
    def sample() -> Selection:
        """Random waiting photos, whose labels would sharpen the estimate and `bulk_confidence`."""
        now = desk.standing()
        return selection(now, now.sample())

    @router.get("/acceptable")
    def acceptable() -> Selection:
        now = desk.standing()
        return selection(now, now.acceptable())

    @router.get("/labelled")
    def labelled(label: str | None = None, start: Count = 0, limit: Count = 48) -> Selection:
        """The likeliest mistakes first."""
        now = desk.standing()
        places = now.labelled(label)
        return selection(now, places[start : start + limit], len(places))

    @router.get("/{identity}/photo", response_class=Response)
    def photo(identity: str, small: bool = False) -> Response:
        side = _TILE_SIDE if small else _SIDE
        content = encoded(fitted(load_photo(photo_with(identity).path, side=side).pixels, side), quality=90)
        return Response(content, media_type="image/jpeg", headers={"Cache-Control": "no-store"})

    @router.put("")
    def confirm_all(given: Batch) -> Tally:
        """All of the labels are on disk when this returns, or else none is."""
        if changes := [
            (photo_with(identity), item.among(desk.model_classes), item.previous)
            for identity, item in given.labels.items()
        ]:
            desk.label(changes, given.in_bulk)
        desk.pass_over(given.skipped, given.turned_down)
        return tally(desk.standing())

    @router.put("/{identity}")
    def confirm(identity: str, given: Confirmation) -> Saved:
        """The label is on disk when this returns. It gets 409 if the photo's label is not `previous`."""
        return Saved(**dict(confirm_all(Batch(labels={identity: given}))), label=given.among(desk.model_classes))

    return router
