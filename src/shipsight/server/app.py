"""The service: one prediction a request, on one thread for each core."""

import asyncio
import socket
from pathlib import Path
from typing import Any, BinaryIO

import uvicorn
from fastapi import FastAPI, Request, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse

from shipsight.core.errors import ImageError, ShipsightError, Unreadable, first_line
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.explanation.explain import explain
from shipsight.explanation.page import photo_and_saliency
from shipsight.inference.answers import Prediction
from shipsight.inference.predict import answers
from shipsight.recognizer import Recognizer
from shipsight.reports.pages import render
from shipsight.reports.pictures import data_address
from shipsight.server.guard import MAX_UPLOAD_BYTES, Guard, is_loopback

_LEAST_TOKEN = 16


class Served(Prediction):
    """With `?explain=true`, also the photo with its box and the evidence map, as data: addresses."""

    photo: str | None = None
    map: str | None = None


def make_app(
    model: Recognizer,
    *,
    token: str | None = None,
    review: StrPath | None = None,
    labels: StrPath | None = None,
    progress: bool = False,
) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="shipsight", docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)
    workers = model.model.runtime.batcher.workers()
    page = render("service", review=bool(review), most_bytes=MAX_UPLOAD_BYTES)
    if review:
        from shipsight.server.review import review_routes

        app.include_router(
            review_routes(model.model, Path(review), Path(labels) if labels else None, Progress(progress))
        )

    def answer(file: BinaryIO, name: str | None, explained: bool) -> Served:
        (made,) = (explain if explained else answers)(model.model, [Crop(file)])
        if isinstance(made, Unreadable):
            raise ImageError(made.error)
        if isinstance(made, Prediction):
            return Served(**dict(made) | {"path": name})
        boxed, saliency = map(data_address, photo_and_saliency(made, 560))
        return Served(**dict(made.prediction) | {"path": name}, photo=boxed, map=saliency)

    refusals: dict[int | str, Any] = {
        401: {"description": "The token is missing or wrong"},
        413: {"description": "The upload is too large"},
        503: {"description": "The service is busy"},
    }

    @app.post("/predict", response_model_exclude_unset=True, responses=refusals)
    async def predict(file: UploadFile, explain: bool = False) -> Served:
        """Names the vessel in a photo. One that can't be read gets 422, with the cause."""
        return await asyncio.wrap_future(workers.submit(answer, file.file, file.filename, explain))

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
