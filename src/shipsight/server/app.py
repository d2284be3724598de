"""The service: predictions on one thread for each core."""

import asyncio
import socket
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse

from shipsight.core.errors import ImageError, ShipsightError, Unreadable, first_line
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.detection.detector import Detector, read_region
from shipsight.detection.own import detector_for
from shipsight.explanation.explain import explain
from shipsight.explanation.page import photo_and_saliency
from shipsight.inference.answers import Prediction, Scene
from shipsight.inference.predict import answers
from shipsight.inference.scene_files import marked
from shipsight.inference.scenes import Search, Searched
from shipsight.recognizer import Recognizer
from shipsight.reports.pages import render
from shipsight.reports.pictures import data_address
from shipsight.server.guard import MAX_UPLOAD_BYTES, Guard, is_loopback

MAX_FILES = 64
_LEAST_TOKEN = 16


class Served(Prediction):
    """With `?explain=true`, also the photo with its box and the evidence map, as data: addresses."""

    photo: str | None = None
    map: str | None = None


class ServedScene(Scene):
    """With `?explain=true`, also the photo with its boxes."""

    photo: str | None = None


Reply = ServedScene | Served | Unreadable


def make_app(
    model: Recognizer,
    *,
    token: str | None = None,
    detector: StrPath | None = None,
    review: StrPath | None = None,
    labels: StrPath | None = None,
    cameras: Mapping[str, str] | None = None,
    out: StrPath = "lookout",
    progress: bool = False,
    **orders: Any,
) -> FastAPI:
    """`cameras` are addresses by name, and `orders` are `watch`'s options for them."""
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="shipsight", docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)
    workers, loading = model.model.runtime.batcher.workers(), threading.Lock()
    page = render(
        "service",
        review=bool(review),
        cameras=list(cameras or ()),
        finds=bool(model.model.finder or detector),
        most_bytes=MAX_UPLOAD_BYTES,
    )
    if review:
        from shipsight.server.review import review_routes

        app.include_router(
            review_routes(model.model, Path(review), Path(labels) if labels else None, Progress(progress))
        )

    @cache
    def loaded_detector() -> Detector:
        return detector_for(model.model, detector, Progress(progress))

    def search(min_score: float | None, region: str | None) -> Search:
        try:
            with loading:  # A general detector is fetched and converted only if somebody asks for it.
                finder = loaded_detector()
        except ImportError as error:
            raise ShipsightError(f"this model has no finder, and the general detector needs {error.name}") from None
        try:
            return Search(model.model, finder, min_score, read_region(region))
        except ShipsightError as error:
            raise HTTPException(422, str(error)) from None

    def answer(file: UploadFile, explained: bool, searching: Search | None) -> Reply:
        crops, name = [Crop(file.file)], {"path": file.filename}
        (made,) = searching.over(crops) if searching else (explain if explained else answers)(model.model, crops)
        if isinstance(made, Unreadable):
            return made.model_copy(update=name)
        if isinstance(made, Searched):
            vessels = {"vessels": [vessel.model_copy(update=name) for vessel in made.scene.vessels]}
            picture = {"photo": data_address(marked(made, 1120))} if explained else {}
            return ServedScene(**dict(made.scene) | name | vessels | picture)
        if isinstance(made, Prediction):
            return Served(**dict(made) | name)
        boxed, saliency = map(data_address, photo_and_saliency(made, 560))
        return Served(**dict(made.prediction) | name, photo=boxed, map=saliency)

    if cameras:
        from shipsight.server.camera_routes import add_cameras

        add_cameras(app, cameras, Path(out), model.model, detector, orders, Progress(progress))
    elif orders:
        raise ShipsightError(f"`{next(iter(orders))}` needs a camera")
    if detector:
        loaded_detector()

    refusals: dict[int | str, Any] = {
        401: {"description": "The token is missing or wrong"},
        413: {"description": "The upload is too large"},
        503: {"description": "The service is busy"},
    }

    @app.post("/predict", response_model_exclude_unset=True, responses=refusals)
    async def predict(
        file: list[UploadFile],
        explain: bool = False,
        detect: bool = False,
        min_score: float | None = None,
        region: str | None = None,
    ) -> Reply | list[Reply]:
        """Names the vessel in a photo, or with `detect` finds and names every target. Several files give a list.

        A lone file that can't be read gets 422, with the cause.
        """
        if len(file) > MAX_FILES:
            raise HTTPException(413, f"a request may hold up to {MAX_FILES} files")
        wanted = detect or min_score is not None or region is not None
        searching = await asyncio.to_thread(search, min_score, region) if wanted else None
        replies = await asyncio.gather(
            *(asyncio.wrap_future(workers.submit(answer, item, explain, searching)) for item in file)
        )
        if len(replies) == 1 and isinstance(replies[0], Unreadable):
            raise ImageError(replies[0].error)
        return replies if replies[1:] else replies[0]

    @app.get("/classes", responses={401: refusals[401]})
    async def classes() -> list[str]:
        """What the model can name."""
        return model.classes

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    @app.exception_handler(ShipsightError)
    async def refused(_: Request, error: ShipsightError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422 if isinstance(error, ImageError) else 409)

    return app


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if not is_loopback(host) and not token:
        raise ShipsightError(f"{host} can be reached from other machines, so it needs a token; set SHIPSIGHT_TOKEN")
    if token and not (len(token) >= _LEAST_TOKEN and token.isascii() and token.isprintable() and " " not in token):
        raise ShipsightError(f"a token needs at least {_LEAST_TOKEN} ASCII characters, and no spaces")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ShipsightError(f"can't listen on {host}, port {port}: {first_line(error)}") from None
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket) -> None:
    uvicorn.Server(uvicorn.Config(app, log_level="error", server_header=False, timeout_graceful_shutdown=5)).run(
        [listener]
    )
