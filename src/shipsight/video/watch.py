"""A video in; events, counts, tracks, crops and an annotated video out."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from shipsight.core.boxes import Box
from shipsight.core.files import StrPath
from shipsight.core.outputs import check_folder
from shipsight.core.progress import Progress
from shipsight.data.video.opening import open_feed
from shipsight.detection.own import detector_for
from shipsight.recognizer import Recognizer
from shipsight.video.events import Event
from shipsight.video.logbook import Logbook
from shipsight.video.lookout import Lookout
from shipsight.video.orders import KEEP_GB, Layout, Lines, Orders


def watch(
    model: Recognizer,
    video: StrPath,
    out: StrPath,
    *,
    events: bool = False,
    tracks: bool = False,
    lines: Lines = (),
    alert: str | Sequence[str] = (),
    webhook: str | None = None,
    mqtt: str | None = None,
    send_all: bool = False,
    detector: StrPath | None = None,
    tiles: bool = False,
    region: Box | None = None,
    rate: float = 2,
    seconds: float | None = None,
    start: datetime | str | None = None,
    every: float | None = None,
    follow: bool = False,
    annotate: bool = True,
    keep_gb: float = KEEP_GB,
    unknown_rate: float | None = None,
    stop: threading.Event | None = None,
    progress: bool = False,
) -> Iterator[Any]:
    """Yields a `TrackRecord` as each track ends, or with `events` each `Event` as it happens. `tracks` too gives both.

    `lines` and `region` are in fractions of the frame. Lines may be named, in a dict.
    """
    folder, shown, layout = Path(out), Progress(progress), Layout.of(lines, region)
    orders = Orders.checked(
        model.metadata,
        rate=rate,
        annotate=annotate,
        unknown_rate=unknown_rate,
        alert=alert,
        webhook=webhook,
        mqtt=mqtt,
        send_all=send_all,
        keep_gb=keep_gb,
    )
    check_folder(folder, "watch")
    model.model.runtime.prepare()  # A stream would not wait.
    feed = open_feed(str(video), stop or threading.Event(), start, every, follow)
    finder = detector_for(model.model, detector, shown, tiles)
    if layout.lines and feed.recording and feed.start is None:
        shown.say(f"{feed.name} does not say when it was recorded, so its counts have no date. --start gives one.")
    with closing(Logbook(folder, orders, shown)) as logbook:
        lookout, purpose = Lookout(model.model, finder, logbook, orders, layout), (layout, str(start), every)
        with closing(lookout.watch(feed, shown, seconds, purpose if feed.recording else None)) as news:
            yield from (item for item in news if (events if isinstance(item, Event) else tracks or not events))
