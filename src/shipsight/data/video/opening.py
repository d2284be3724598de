"""Chooses the feed for what a user names."""

import threading
from datetime import datetime
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.data.video.feed import Feed, unix_time
from shipsight.data.video.source import Source, is_remote
from shipsight.data.video.stills import Stills


def open_feed(
    address: str,
    stop: threading.Event,
    start: datetime | str | None = None,
    every: float | None = None,
    follow: bool = False,
) -> Feed:
    if every is not None and not 0.01 <= every <= 86_400:
        raise ShipsightError(f"stills may be from 0.01 to 86,400 seconds apart, not {every}")
    if not is_remote(address) and Path(address).is_dir():
        return Stills(Path(address), stop, unix_time(start), every, follow)
    if every:
        raise ShipsightError("--every is for a folder of stills")
    return Source(address, stop, unix_time(start), follow)
