"""The service's cameras: a lookout for each, on a thread of its own, with one model between them."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from shipsight.core.errors import ShipsightError, first_invalid, first_line
from shipsight.core.outputs import check_folder, write_whole
from shipsight.core.progress import Progress
from shipsight.core.text import read_text
from shipsight.data.video.opening import open_feed
from shipsight.data.video.source import is_remote, without_secrets
from shipsight.detection.detector import Detector
from shipsight.model.model import Model
from shipsight.video.logbook import Logbook
from shipsight.video.lookout import Lookout
from shipsight.video.orders import Layout, Orders

_NAME = re.compile(r"\w[\w-]{0,39}")
_MOST_CAMERAS = 32
_RETRY_SECONDS, _SILENT_SECONDS = 5, 10


class Health(BaseModel):
    state: Literal["starting", "watching", "silent", "failed", "ended"]
    detail: str | None  # why it failed
    source: str
    frame_age: float | None  # seconds
    rate: float | None  # frames analysed a second
    waiting: dict[str, int]  # events, by the receiver that has yet to take them


class Camera:
    def __init__(self, address: str, logbook: Logbook, model: Model, finder: Detector, orders: Orders) -> None:
        self._address, self.logbook, self._layout_path = address, logbook, logbook.folder / "layout.json"
        self.lookout = Lookout(model, finder, logbook, orders, self._saved_layout())
        self._closing, self._stop, self._drawing = threading.Event(), threading.Event(), threading.Lock()
        self._failure: str | None = None
        self._thread = threading.Thread(target=self._keep_watching, daemon=True)
        self._thread.start()

    def draw(self, layout: Layout, previous: Layout) -> None:
        with self._drawing:
            if self.lookout.layout not in (previous, layout):
                raise ShipsightError("the lines were changed somewhere else in the meantime, so nothing was saved")
            write_whole(self._layout_path, layout.model_dump_json(indent=2).encode())
            self.lookout.layout = layout

    def health(self) -> Health:
        view = self.lookout.view
        age = view and time.monotonic() - view.analysed_at
        states = {
            "failed": self._failure,
            "ended": not self._thread.is_alive(),
            "starting": not view,
            "silent": view and (age or 0) > max(_SILENT_SECONDS, 3 * view.spacing),
            "watching": True,
        }
        return Health(
            state=next(state for state, holds in states.items() if holds),
            detail=self._failure,
            source=without_secrets(self._address),
            frame_age=age,
            rate=view and 1 / view.spacing,
            waiting={outbox.receiver.name: outbox.waiting for outbox in self.logbook.outboxes},
        )

    def stop(self) -> None:
        self._closing.set()
        self._stop.set()

    def close(self) -> None:
        self._thread.join()

    def _saved_layout(self) -> Layout:
        try:
            return Layout.model_validate_json(read_text(self._layout_path)) if self._layout_path.exists() else Layout()
        except ValidationError as error:
            raise ShipsightError(
                f"{self._layout_path} is not valid ({first_invalid(error)}); mend or delete it"
            ) from None

    def _keep_watching(self) -> None:
        while True:
            self._stop = threading.Event()
            if self._closing.is_set():
                return
            try:
                feed = open_feed(self._address, self._stop, follow=True)
                self._failure = None
                deque(self.lookout.watch(feed, Progress()), maxlen=0)
                return
            except Exception as error:  # One camera's fault must not stop the others, and may pass.
                cause = (
                    str(error) if isinstance(error, ShipsightError) else f"{type(error).__name__}: {first_line(error)}"
                )
                with suppress(ShipsightError):
                    if cause != self._failure:
                        self.logbook.log(f"{self.logbook.camera}: {cause}. Trying again.")
                self._failure = cause
            self._closing.wait(_RETRY_SECONDS)


def check_cameras(addresses: Mapping[str, str], folder: Path) -> None:
    """A stream may be down now and up later, but a file that is wrong stays so."""
    if len(addresses) > _MOST_CAMERAS:
        raise ShipsightError(f"one service takes up to {_MOST_CAMERAS} cameras")
    for name, address in addresses.items():
        if not _NAME.fullmatch(name):
            raise ShipsightError(f"a camera's name is up to 40 letters, digits and hyphens; got '{name}'")
        check_folder(folder / name, "watch")
        if not (is_remote(address) or Path(address).is_char_device()):
            open_feed(address, threading.Event(), follow=True)


@contextmanager
def watching(
    addresses: Mapping[str, str], folder: Path, model: Model, finder: Detector, orders: Orders, progress: Progress
) -> Iterator[dict[str, Camera]]:
    cameras: dict[str, Camera] = {}
    with ExitStack() as stack:
        try:
            for name, address in addresses.items():
                logbook = stack.enter_context(closing(Logbook(folder / name, orders, progress)))
                cameras[name] = stack.enter_context(closing(Camera(address, logbook, model, finder, orders)))
            yield cameras
        finally:
            for camera in cameras.values():
                camera.stop()
