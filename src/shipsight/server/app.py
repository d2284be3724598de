"""The service: its routes, its page and its socket."""

import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse

from shipsight.core.errors import ImageError, ShipsightError, first_line
from shipsight.core.files import StrPath
from shipsight.core.progress import Progress
from shipsight.data.labels import JUNK
from shipsight.recognizer import Recognizer
from shipsight.reports.pages import render
from shipsight.server.guard import MAX_UPLOAD_BYTES, Guard, is_loopback
from shipsight.server.predict_routes import predict_routes

_LEAST_TOKEN = 16


def make_app(
    model: Recognizer | None = None,
    *,
    token: str | None = None,
    detector: StrPath | None = None,
    review: StrPath | None = None,
    labels: StrPath | None = None,
    cameras: Mapping[str, str] | None = None,
    out: StrPath = "lookout",
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
    **orders: Any,
) -> FastAPI:
    """`cameras` are addresses by name, and `orders` are `watch`'s options for them.

    With no model, it serves only the page for `review`, on the default backbone, which `weights` and `device` are for.
    """
    if not model and (cameras or detector or not review):
        raise ShipsightError("give a model to serve; only --review DIR works without one")
    if orders and not cameras:
        raise ShipsightError(f"`{next(iter(orders))}` needs a camera")
    # FastAPI's own documentation pages load scripts from the internet.
    app, shown = FastAPI(title="shipsight", docs_url=None, redoc_url=None), Progress(progress)
    app.add_middleware(Guard, token=token)
    page = render(
        "service",
        model=bool(model),
        review=bool(review),
        junk=JUNK,
        cameras=list(cameras or ()),
        finds=bool(detector or (model and model.model.finder)),
        most_bytes=MAX_UPLOAD_BYTES,
    )
    if model:
        model.model.runtime.prepare()
        app.include_router(predict_routes(model, detector, progress))
    if review:
        from shipsight.server.review import open_desk, review_routes

        table, backbone = (Path(path) if path else None for path in (labels, weights))
        desk = open_desk(model.model if model else None, Path(review), table, backbone, device, shown)
        app.include_router(review_routes(desk))
    if model and cameras:
        from shipsight.server.camera_routes import add_cameras

        add_cameras(app, cameras, Path(out), model.model, detector, orders, shown)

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
