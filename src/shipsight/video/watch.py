"""A video in; tracks, crops and an annotated video out."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from shipsight.core.boxes import WHOLE_FRAME, Box
from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.outputs import check_folder, claim_folder
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.core.words import confidence, flag
from shipsight.data.video.segments import Segment
from shipsight.data.video.source import Source
from shipsight.detection.detector import Detections, Detector
from shipsight.detection.framing import framed
from shipsight.inference.answers import Prediction
from shipsight.inference.predict import classifications
from shipsight.model.model import Model
from shipsight.recognizer import Recognizer
from shipsight.video.annotate import AnnotatedVideo, Mark
from shipsight.video.records import Records, TrackRecord
from shipsight.video.tracks import LEAST_SCORE, Track, Tracks

_LOOKS_PER_FRAME = 3


def watch(
    model: Recognizer,
    video: StrPath,
    out: StrPath,
    *,
    detector: StrPath | None = None,
    region: Box | None = None,
    rate: float = 2,
    seconds: float | None = None,
    annotate: bool = True,
    unknown_rate: float | None = None,
    stop: threading.Event | None = None,
    progress: bool = False,
) -> Iterator[TrackRecord]:
    """Yields each track when it ends. `region` is the part of the frame to watch, in fractions."""
    folder, shown = Path(out), Progress(progress)
    if not 0.1 <= rate <= 60:
        raise ShipsightError(f"the rate is from 0.1 to 60 detections a second, not {rate}")
    if region and not (0 <= region[0] < region[2] <= 1 and 0 <= region[1] < region[3] <= 1):
        raise ShipsightError("a region is left,top,right,bottom in fractions of the frame, such as 0,0.3,1,1")
    threshold = model.metadata.calibration.threshold(unknown_rate)
    check_folder(folder, "watch")

    source = Source(str(video), lambda line: records.log(line), stop or threading.Event())
    finder = Detector(detector, shown)
    shown.say(finder.blind_spots(model.classes))
    claim_folder(folder, "watch")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise ShipsightError(f"another `watch` is writing to {folder}; name another folder") from None
        records: Records = stack.enter_context(closing(Records(folder, source.name, source.live, shown.say)))
        tracks = Tracks(rate, records.first_number)
        film = stack.enter_context(closing(AnnotatedVideo(records.video)))
        stack.callback(source.stop.set)
        if annotate:
            shown.say(f"Writing {records.video} with the {film.encoder} encoder.")

        def answer(track: Track) -> Prediction:
            return track.pooled().prediction(model.metadata, threshold)

        def detect(segment: Segment) -> tuple[Segment, Detections]:
            return segment, _find(finder, segment.pixels, region or WHOLE_FRAME)

        segments = stack.enter_context(closing(source.segments(1 / rate, annotate)))
        # Working ahead is quicker for a file, but would only add delay to a stream.
        detected = map(detect, segments) if source.live else map_ahead(detect, segments, ahead=1)
        length = min(filter(None, [source.seconds, seconds]), default=None)
        try:
            for segment, found in shown.track(detected, "Watching", math.ceil(length * rate) + 1 if length else None):
                in_view = tracks.update(segment.time, found, segment.previews[-1][1])
                _look(model.model, segment.pixels, found, in_view)
                if annotate:
                    named = [track for track, _ in in_view if track.looks]
                    film.add(segment.previews, {id(track): _mark(track, answer(track)) for track in named})
                yield from [records.add(track, answer(track)) for track in tracks.take_finished()]
                if seconds and segment.time >= seconds:
                    break
        finally:
            # Also after an interruption or a failure, as far as the disk allows.
            remaining = [records.add(track, answer(track)) for track in tracks.take_finished(everything=True)]
        yield from remaining


def _find(detector: Detector, pixels: np.ndarray, region: Box) -> Detections:
    size = np.tile(pixels.shape[1::-1], 2)
    left, top, right, bottom = (np.array(region) * size).astype(int)
    part = pixels[top : bottom + 1, left : right + 1]
    boxes, scores = detector.find(part, LEAST_SCORE)
    return Detections((boxes * np.tile(part.shape[1::-1], 2) + (left, top, left, top)) / size, scores)


def _look(model: Model, pixels: np.ndarray, found: Detections, in_view: list[tuple[Track, int]]) -> None:
    """Names the few tracks that most need it, so that a crowded harbour takes no longer than an empty one."""
    boxes = found.boxes[[place for _, place in in_view]]
    wanted = [(at, track) for at, (track, _) in enumerate(in_view) if track.wants_a_look()]
    wanted = sorted(wanted, key=lambda item: (item[1].looks, -item[1].hits))[:_LOOKS_PER_FRAME]
    crops = [framed(pixels, boxes, at, model.metadata.framing) for at, _ in wanted]
    for (_, track), crop, result in zip(wanted, crops, classifications(model, map(Crop, crops)), strict=True):
        track.add_look(crop, result)


def _mark(track: Track, answer: Prediction) -> Mark:
    name = flag(answer.unknown_reason) or f"{answer.label} {confidence(answer.confidence)}"
    return Mark(track.box, f"{track.number or ''} {name}".strip(), answer.unknown)
