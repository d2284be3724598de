"""The routes through which the page shows the cameras, and takes lines and corrections."""

import io
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Response
from PIL import Image
from pydantic import BaseModel, Field

from shipsight.core.boxes import Box
from shipsight.core.files import StrPath
from shipsight.core.images import load_photo
from shipsight.core.progress import Progress
from shipsight.detection.own import detector_for
from shipsight.inference.scene_files import caption
from shipsight.model.model import Model
from shipsight.reports.pages import render
from shipsight.reports.pictures import data_address, encoded, fitted
from shipsight.reports.traffic import charts_of
from shipsight.server.cameras import Camera, Health, check_cameras, watching
from shipsight.server.review import Confirmation
from shipsight.video.counts import day_of, hour_of, summed
from shipsight.video.orders import Layout, Orders
from shipsight.video.sightings import Sighting

_SIGHTINGS, _CROP_SIDE = 24, 480

TrackNumber = Annotated[int, Field(ge=1, lt=2**53)]


class Target(BaseModel):
    track: int
    label: str | None
    confidence: float
    unknown: bool
    caption: str
    box: Box  # in pixels


class Count(BaseModel):
    line: str
    direction: str
    label: str
    vessels: int


class CameraState(BaseModel):
    health: Health
    frame: float | None  # changes with each new picture
    picture: str | None  # a data: address, unless the asker has this frame
    size: tuple[float, float] | None
    targets: list[Target]
    layout: Layout
    day: str  # today, or the day of a recording
    counts: list[Count]
    chart: str  # of those, by hour, as HTML
    sightings: list[Sighting]


class Drawing(BaseModel):
    layout: Layout
    previous: Layout  # what the sender believes it replaces


def add_cameras(
    app: FastAPI,
    addresses: Mapping[str, str],
    folder: Path,
    model: Model,
    detector: StrPath | None,
    options: dict[str, Any],
    progress: Progress,
) -> None:
    """They start now, so that a refusal comes before the service does, and stop when it shuts down."""
    orders, stack = Orders.checked(model.metadata, **options), ExitStack()
    check_cameras(addresses, folder)
    finder = detector_for(model, detector, progress, tiles=False)
    cameras = stack.enter_context(watching(addresses, folder, model, finder, orders, progress))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with stack:
            yield

    app.include_router(_routes(APIRouter(prefix="/cameras", lifespan=lifespan), cameras, model.classes))


def _routes(router: APIRouter, cameras: Mapping[str, Camera], classes: list[str]) -> APIRouter:
    def camera_called(name: str) -> Camera:
        if name not in cameras:
            raise HTTPException(404, "there is no such camera")
        return cameras[name]

    @router.get("")
    def healths() -> dict[str, Health]:
        return {name: camera.health() for name, camera in cameras.items()}

    @router.get("/{name}")
    def state(name: str, frame: float | None = None, picture: bool = True) -> CameraState:
        """Where each target is now, with the latest sightings and the day's counts. `frame` is the asker's last."""
        camera = camera_called(name)
        view, logbook = camera.lookout.view, camera.logbook
        day = day_of(hour_of((view and view.recorded_at) or time.time(), 0))
        hours = logbook.counts.by_hour(day)
        charts = charts_of(hours, [f"{day} {hour:02}:00" for hour in range(24)])
        targets = [
            Target(
                **dict(answer) | {"box": (box * (2 * view.size)).round(1).tolist()},
                track=number,
                caption=caption(answer),
            )
            for view in filter(None, [view])
            for number, (box, answer) in view.targets.items()
        ]
        is_new = view and picture and view.analysed_at != frame
        return CameraState(
            health=camera.health(),
            frame=view and view.analysed_at,
            picture=data_address(Image.fromarray(view.preview)) if view and is_new else None,
            size=view and view.size,
            targets=targets,
            layout=camera.lookout.layout,
            day=day,
            counts=[Count(**total._asdict()) for total in summed([total._replace(period=day) for total in hours])],
            chart=render("traffic", charts=charts).decode(),
            sightings=logbook.sightings.latest(_SIGHTINGS),
        )

    @router.put("/{name}/layout")
    def draw(name: str, given: Drawing) -> Layout:
        """Lines and the region, in fractions. It gets 409 if the present ones are not `previous`."""
        camera_called(name).draw(given.layout, given.previous)
        return given.layout

    @router.get("/{name}/sightings/{track}/crop", response_class=Response)
    def crop(name: str, track: TrackNumber) -> Response:
        if not (content := camera_called(name).logbook.sightings.crop(track)):
            raise HTTPException(404, "that track's picture is no longer kept")
        small = encoded(fitted(load_photo(io.BytesIO(content), side=_CROP_SIDE).pixels, _CROP_SIDE))
        return Response(small, media_type="image/jpeg", headers={"Cache-Control": "no-store"})

    @router.put("/{name}/sightings/{track}")
    def correct(name: str, track: TrackNumber, given: Confirmation) -> str:
        """The label is in crops/labels.csv when this returns. It gets 409 if the crop's label is not `previous`."""
        if not given.label:
            raise HTTPException(422, "give the vessel's name")
        label = given.among(classes)
        camera_called(name).logbook.correct(track, label, given.previous)
        return label

    return router
