import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.show import say
from shipsight.core.boxes import Box
from shipsight.core.errors import ShipsightError
from shipsight.core.progress import Progress
from shipsight.core.words import confidence, count, flag
from shipsight.detection.detector import read_region

if TYPE_CHECKING:
    from shipsight.video.events import Event, TrackRecord


def watch(
    model: options.Model,
    video: Annotated[
        str,
        Argument(metavar="VIDEO", help="A video file, a stream's address, a camera under /dev or a folder of stills."),
    ],
    out: options.Folder,
    events: Annotated[bool, Option("--events", help="Print only JSON lines, as things happen.")] = False,
    line: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]X0,Y0,X1,Y1", help="Count crossings of this line, in fractions of the frame. Repeatable."
        ),
    ] = None,
    alert: options.Alert = None,
    webhook: options.Webhook = None,
    mqtt: options.Mqtt = None,
    send_all: options.SendAll = False,
    detector: options.Detector = None,
    tiles: options.Tiles = False,
    region: options.Region = None,
    rate: options.Rate = 2,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this much video.")] = None,
    start: Annotated[
        str | None,
        Option(metavar="TIME", help="When a file began, such as 2027-01-31T14:30. By default, its own time."),
    ] = None,
    every: Annotated[float | None, Option(metavar="S", help="The seconds between stills that have no times.")] = None,
    follow: Annotated[bool, Option("--follow", help="Wait for new stills, or play a file in real time.")] = False,
    annotate: options.Annotate = True,
    keep_gb: options.KeepGb = 10,
    unknown_rate: options.UnknownRate = None,
    device: options.Device = "auto",
) -> None:
    """Find, follow, name and count every vessel in a video or camera stream."""
    watched, lines, tracks = read_region(region), _read_lines(line or []), 0
    recognizer, remark = shipsight.load(model, device=device, progress=True), Progress(True).say if events else say
    with _stopped_by_signals() as stop:
        for news in shipsight.watch(
            recognizer,
            video,
            out,
            events=True,
            tracks=True,
            lines=lines,
            alert=alert or (),
            webhook=webhook,
            mqtt=mqtt,
            send_all=send_all,
            detector=detector,
            tiles=tiles,
            region=watched,
            rate=rate,
            seconds=seconds,
            start=start,
            every=every,
            follow=follow,
            annotate=annotate,
            keep_gb=keep_gb,
            unknown_rate=unknown_rate,
            stop=stop,
            progress=True,
        ):
            tracks += isinstance(news, shipsight.TrackRecord)
            if not events:
                _tell(news)
            elif isinstance(news, shipsight.Event):
                print(news.model_dump_json(), flush=True)
    remark(f"Wrote {count(tracks, 'track')} to {out / 'tracks.csv'}.")
    if lines:
        remark(f"The counts are in {out / 'counts.csv'}, and their chart in {out / 'counts.html'}.")
    if tracks:
        command = shlex.join(["shipsight", "serve", str(model), "--review", str(out / "crops")])
        remark(f"To confirm their labels for training: {command}")


def _tell(news: Event | TrackRecord) -> None:
    answer = ", ".join(
        filter(None, [news.label and f"{news.label} {confidence(news.confidence)}", flag(news.unknown_reason)])
    )
    if isinstance(news, shipsight.TrackRecord):
        say(f"Track {news.track}, {news.first_seen:.1f} to {news.last_seen:.1f} s: {answer}")
    elif news.alert:
        say(f"Alert for track {news.track} at {news.seconds:.1f} s: {answer}")
    elif news.line:
        say(f"Crossing of {news.line} by track {news.track}, going {news.direction}, at {news.seconds:.1f} s: {answer}")


def _read_lines(texts: list[str]) -> dict[str, Box]:
    from shipsight.video.orders import line_name

    lines: dict[str, Box] = {}
    for text in texts:
        name, _, numbers = text.rpartition("=")
        try:
            x0, y0, x1, y1 = ends = tuple(map(float, numbers.split(",")))
        except ValueError:
            raise ShipsightError(f"a line is four fractions, such as 0.5,0,0.5,1; got '{text}'") from None
        if lines.setdefault(name or line_name(ends), (x0, y0, x1, y1)) != ends and name:
            raise ShipsightError(f"two lines are called '{name}'")
    return lines


@contextmanager
def _stopped_by_signals() -> Iterator[threading.Event]:
    """A stream has no end, so Ctrl-C is the usual way to finish. A second one doesn't wait."""

    def finish_up(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    stop, endings = threading.Event(), [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        endings.append(signal.SIGHUP)
    before = {number: signal.signal(number, finish_up) for number in endings}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
