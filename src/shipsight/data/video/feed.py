"""What a video, a camera and a folder of stills have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from datetime import datetime

from shipsight.core.errors import ShipsightError
from shipsight.data.video.segments import Segment


class Feed(ABC):
    name: str  # with no password
    stop: threading.Event
    live = False  # Its frames don't wait to be asked for.
    seconds: float | None = None  # its length
    spacing = 0.0  # the usual seconds between frames, where that is known and long
    start: float | None = None  # the Unix time at second 0
    recording: str | None = None  # tells what can be played again from anything else
    origin = 0.0  # the place of second 0 in the recording
    exhausted = False  # It was played to an end that will never move.

    @abstractmethod
    def segments(
        self, interval: float, log: Callable[[str], None], previews: bool = True, after: float | None = None
    ) -> Generator[Segment]:
        """One for each `interval`. `after` is the second that an earlier run reached."""


def unix_time(given: datetime | str | None) -> float | None:
    """A time with no zone is this machine's."""
    try:
        when = datetime.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        when = datetime.min
    if when and not 1971 <= when.year <= 2999:
        raise ShipsightError(
            f"a start is a date and time, such as 2027-01-31T14:30 or 2027-01-31T13:30Z; got '{given}'"
        )
    return when.timestamp() if when else None
