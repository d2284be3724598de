"""Decides which requests get in, before any of their body is read."""

import asyncio
import hmac
import ipaddress
from contextlib import suppress

from starlette.datastructures import URL, Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 50_000_000
MAX_IN_FLIGHT = 32
UPLOAD_SECONDS = 60
_OPEN_PATHS = ("/", "/health", "/openapi.json")
_TOO_LARGE = f"the upload is larger than the limit of {MAX_UPLOAD_BYTES // 10**6} MB"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token, self._in_flight = app, token, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refusal := self._refusal(scope):
            status, detail = refusal
            headers = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(status)
            return await JSONResponse({"detail": detail}, status, headers)(scope, receive, send)
        received, deadline = 0, asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def limited() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload took longer than {UPLOAD_SECONDS} s") from None
            received += len(message.get("body", b""))
            if received > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        self._in_flight += 1
        try:
            await self._app(scope, limited, send)
        finally:
            self._in_flight -= 1

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        try:
            # Another site can point a name of its own at this machine, and a browser would then trust it.
            local = is_loopback(URL(f"//{host}").hostname or "")
            same_site = "origin" not in headers or URL(headers["origin"]).netloc == host
        except ValueError:
            return 400, "the Host or Origin header is not valid"
        if not self._token and not local:
            return 403, "without a token, the service answers only to a loopback address"
        if not same_site or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and scope["path"] != "/"):
            return 403, "other web sites may not use this service"
        if scope["path"] in _OPEN_PATHS:
            return None
        given = headers.get("authorization", "").encode("latin-1")
        if self._token and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            return 401, "this needs the service's token, as `Authorization: Bearer TOKEN`"
        if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
            return 413, _TOO_LARGE
        return (503, "the service is busy; try again shortly") if self._in_flight >= MAX_IN_FLIGHT else None
