import shlex
import signal
import threading
from typing import Annotated

from typer import Argument, Option

import shipsight
from shipsight.cli import options
from shipsight.cli.show import say
from shipsight.core.words import confidence, count, flag
from shipsight.detection.detector import read_region


def watch(
    model: options.Model,
    video: Annotated[str, Argument(metavar="VIDEO", help="A video file, a stream's address or a camera under /dev.")],
    out: options.Folder,
    detector: options.Detector = None,
    tiles: options.Tiles = False,
    region: options.Region = None,
    rate: Annotated[float, Option(help="Detections a second of video.")] = 2,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this much video.")] = None,
    annotate: Annotated[bool, Option(help="Write the annotated video.")] = True,
    unknown_rate: options.UnknownRate = None,
    device: options.Device = "auto",
) -> None:
    """Find, follow and name every vessel in a video or camera stream."""
    watched = read_region(region)
    recognizer, stop, tracks = shipsight.load(model, device=device), threading.Event(), 0

    # A stream has no end, so Ctrl-C is the usual way to finish. A second one doesn't wait.
    def finish_up(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    endings = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        endings.append(signal.SIGHUP)
    before = {number: signal.signal(number, finish_up) for number in endings}
    try:
        for track in shipsight.watch(
            recognizer,
            video,
            out,
            detector=detector,
            tiles=tiles,
            region=watched,
            rate=rate,
            seconds=seconds,
            annotate=annotate,
            unknown_rate=unknown_rate,
            stop=stop,
            progress=True,
        ):
            tracks += 1
            name = track.label and f"{track.label} {confidence(track.confidence)}"
            answer = ", ".join(filter(None, [name, flag(track.unknown_reason)]))
            say(f"Track {track.track}, {track.first_seen:.1f} to {track.last_seen:.1f} s: {answer}")
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    say(f"Wrote {count(tracks, 'track')} to {out / 'tracks.csv'}.")
    if tracks:
        command = shlex.join(["shipsight", "serve", str(model), "--review", str(out / "crops")])
        say(f"To confirm their labels for training: {command}")
