"""The service: one prediction a request, on one thread for each core."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import uvicorn
from fastapi import FastAPI, Request, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse

from shipsight.core.errors import ImageError, ShipsightError, first_line
from shipsight.core.files import StrPath
from shipsight.core.images import load_photo
from shipsight.core.parallel import cores
from shipsight.core.pictures import data_address
from shipsight.core.progress import Progress
from shipsight.core.results import Prediction
from shipsight.recognizer.recognizer import Recognizer
from shipsight.reports.explanations import photo_and_evidence
from shipsight.reports.pages import render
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
    lanes = ThreadPoolExecutor(cores(), initializer=model.backend.keep_to_one_core)
    threshold = model.metadata.calibration.threshold()
    page = render("service", review=bool(review), most_bytes=MAX_UPLOAD_BYTES)
    if review:
        from shipsight.server.review import review_routes

        app.include_router(review_routes(model, Path(review), Path(labels) if labels else None, Progress(progress)))

    def answer(file: BinaryIO, name: str | None, explain: bool) -> Served:
        photo = load_photo(file, None, model.metadata.preprocessing.working_side)
        if not explain:
            (reading,) = model.backend.read([photo.pixels])
            return Served(
                **dict(model.prediction(reading, name, reading.box and photo.to_original(reading.box), threshold))
            )
        made = model.explanation(name, photo, alone=False)
        boxed, evidence = map(data_address, photo_and_evidence(made, 560))
        return Served(**dict(made.prediction), photo=boxed, map=evidence)

    refusals: dict[int | str, Any] = {
        401: {"description": "The token is missing or wrong"},
        413: {"description": "The upload is too large"},
        503: {"description": "The service is busy"},
    }

    @app.post("/predict", response_model_exclude_unset=True, responses=refusals)
    async def predict(file: UploadFile, explain: bool = False) -> Served:
        """Names the vessel in a photo. One that can't be read gets 422, with the cause."""
        return await asyncio.wrap_future(lanes.submit(answer, file.file, file.filename, explain))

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
