"""A video in; tracks, crops and an annotated video out."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from shipsight.core.boxes import Box
from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.outputs import check_folder, claim_folder
from shipsight.core.progress import Progress
from shipsight.data.video.segments import Segment
from shipsight.data.video.source import Source
from shipsight.detection.detector import Detections, check_region
from shipsight.detection.own import detector_for
from shipsight.inference.answers import Vessel
from shipsight.inference.scene_files import caption
from shipsight.inference.scenes import is_nameable, looks_at
from shipsight.model.model import Model
from shipsight.recognizer import Recognizer
from shipsight.reports.marks import Mark
from shipsight.video.annotate import AnnotatedVideo
from shipsight.video.records import Records, TrackRecord
from shipsight.video.tracks import Track, Tracks

_LOOKS_PER_FRAME = 3


def watch(
    model: Recognizer,
    video: StrPath,
    out: StrPath,
    *,
    detector: StrPath | None = None,
    tiles: bool = False,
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
    check_region(region)
    threshold = model.metadata.calibration.threshold(unknown_rate)
    check_folder(folder, "watch")

    source = Source(str(video), lambda line: records.log(line), stop or threading.Event())
    finder = detector_for(model.model, detector, shown, tiles)
    claim_folder(folder, "watch")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise ShipsightError(f"another `watch` is writing to {folder}; name another folder") from None
        records: Records = stack.enter_context(closing(Records(folder, source.name, source.live, shown.say)))
        tracks = Tracks(rate, records.first_number, finder.tracking)
        film = stack.enter_context(closing(AnnotatedVideo(records.video)))
        stack.callback(source.stop.set)
        if annotate:
            shown.say(f"Writing {records.video} with the {film.encoder} encoder.")

        def answer(track: Track) -> Vessel:
            return track.pooled().vessel(model.metadata, threshold, track.best_score)

        def detect(segment: Segment) -> tuple[Segment, Detections]:
            return segment, finder.find(segment.pixels, finder.tracking.least, region)

        segments = stack.enter_context(closing(source.segments(1 / rate, annotate)))
        # Working ahead is quicker for a file, but would only add delay to a stream.
        detected = map(detect, segments) if source.live else model.model.runtime.batcher.each(segments, detect)
        length = min(filter(None, [source.seconds, seconds]), default=None)
        try:
            for segment, found in shown.track(detected, "Watching", math.ceil(length * rate) + 1 if length else None):
                in_view = tracks.update(segment.time, found, segment.previews[-1][1])
                _look(model.model, segment.pixels, found, in_view)
                if annotate:
                    named = [track for track, _ in in_view if track.is_credible(finder.tracking.starting)]
                    film.add(segment.previews, {id(track): _mark(track, answer(track)) for track in named})
                yield from [records.add(track, answer(track)) for track in tracks.take_finished()]
                if seconds and segment.time >= seconds:
                    break
        finally:
            # Also after an interruption or a failure, as far as the disk allows.
            remaining = [records.add(track, answer(track)) for track in tracks.take_finished(everything=True)]
        yield from remaining


def _look(model: Model, pixels: np.ndarray, found: Detections, in_view: list[tuple[Track, int]]) -> None:
    """Names the few tracks that most need it, so that a crowded harbour takes no longer than an empty one."""
    tracks, boxes = [track for track, _ in in_view], found.boxes[[place for _, place in in_view]]
    wanted = [at for at, track in enumerate(tracks) if track.wants_a_look()]
    wanted.sort(key=lambda at: (tracks[at].looks, -tracks[at].hits))
    large = is_nameable(model, pixels, boxes)  # Specks cost nothing.
    chosen = [at for at in wanted if large[at]][:_LOOKS_PER_FRAME] + [at for at in wanted if not large[at]]
    for at, look in zip(chosen, looks_at(model, pixels, boxes, chosen), strict=True):
        tracks[at].add_look(*look)


def _mark(track: Track, answer: Vessel) -> Mark:
    return Mark(track.box, f"{track.number or ''} {caption(answer)}".strip(), answer.unknown)
