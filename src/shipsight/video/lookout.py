"""The loop: find, follow, look, announce and write, for each frame of one feed."""

import hashlib
import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from shipsight.core.boxes import as_boxes
from shipsight.core.progress import Progress
from shipsight.core.words import printable
from shipsight.data.video.feed import Feed
from shipsight.data.video.segments import Segment
from shipsight.data.video.stills import Stills
from shipsight.detection.detector import Detections, Detector
from shipsight.inference.answers import Vessel
from shipsight.inference.scene_files import caption
from shipsight.inference.scenes import is_nameable, looks_at
from shipsight.model.model import Model
from shipsight.reports.marks import Mark
from shipsight.tracking.portraits import Portrait
from shipsight.tracking.track import Track
from shipsight.tracking.tracker import Tracker
from shipsight.video.annotate import AnnotatedVideo
from shipsight.video.announcer import Announcer
from shipsight.video.bookmark import Bookmark
from shipsight.video.events import Event, TrackRecord, utc
from shipsight.video.logbook import Logbook
from shipsight.video.orders import Layout, Orders
from shipsight.video.retention import PARTS

_LOOKS_PER_FRAME = 3
_STILL_SECONDS, _LONGEST_PAUSE = 0.25, 600  # in the annotated video

News = list[Event | TrackRecord]


class View(NamedTuple):
    """The last frame that was analysed."""

    preview: np.ndarray
    size: tuple[float, float]  # the camera's, in pixels
    targets: dict[int, tuple[np.ndarray, Vessel]]  # by track: its box in fractions, and its name
    recorded_at: float | None  # the Unix time of a video file's frame
    spacing: float  # the usual seconds between frames
    analysed_at: float  # on the monotonic clock


class Lookout:
    def __init__(self, model: Model, finder: Detector, logbook: Logbook, orders: Orders, layout: Layout) -> None:
        """`layout` may be replaced at any time."""
        self._model, self._finder, self._logbook, self._orders, self.layout = model, finder, logbook, orders, layout
        self._threshold = model.metadata.calibration.threshold(orders.unknown_rate)
        self.view: View | None = None

    def watch(
        self, feed: Feed, progress: Progress, seconds: float | None = None, purpose: object = None
    ) -> Generator[Event | TrackRecord]:
        """A run that was cut short is carried on by the next with the same feed, model and `purpose`."""
        yield from self._begin(feed, purpose)
        orders, mark = self._orders, self._mark
        try:
            with ExitStack() as stack:
                stack.callback(feed.stop.set)
                pause = _STILL_SECONDS if isinstance(feed, Stills) else _LONGEST_PAUSE
                film = stack.enter_context(
                    closing(AnnotatedVideo(self._logbook.folder, orders.keep_bytes // PARTS, pause))
                )
                if orders.annotate:
                    progress.say(f"Writing {film.path} with the {film.encoder} encoder.")
                segments = feed.segments(1 / orders.rate, self._logbook.log, orders.annotate, mark.position)
                end = (
                    None if seconds is None or feed.live else seconds + isinstance(feed, Stills) * (mark.position or 0)
                )
                for segment, found in self._detected(feed, stack.enter_context(closing(segments)), progress, end):
                    mark.start, end = feed.start, segment.time + seconds if seconds and end is None else end
                    news = self._analyse(segment, found, feed)
                    assert self.view
                    if orders.annotate:
                        marks = {number: _mark(number, *target) for number, target in self.view.targets.items()}
                        self._logbook.retention.grew(video_bytes=film.add(segment.previews, marks))
                    yield from news
                    if end and segment.time >= end:
                        mark.finished = not isinstance(feed, Stills)
                        break
        finally:
            # Also after an interruption or a failure, as far as the disk allows.
            mark.finished |= feed.exhausted or not feed.recording
            news = self._enter([], everything=True)
        yield from news

    def _begin(self, feed: Feed, purpose: object) -> News:
        """Takes up the last run's tracks, or else ends those that a kill left open."""
        what = feed.recording or feed.name, self._model.metadata.stored(), purpose
        key, earlier = hashlib.sha256(ascii(what).encode()).hexdigest(), self._logbook.bookmark()
        interval, news = max(1 / self._orders.rate, feed.spacing), News()
        if earlier and earlier.key == key and earlier.position is not None and not earlier.finished:
            feed.start, feed.origin = earlier.start, earlier.origin
            reached = utc(earlier.start, earlier.position, "seconds") or f"{earlier.position:.1f} s"
            self._logbook.log(f"Going on from where the last run stopped, at {reached}.")
            self._take_up(earlier, interval)
            return news
        if earlier and earlier.tracks:
            self._take_up(earlier, interval)
            news = self._enter([], everything=True)
        name = printable(feed.name)
        self._take_up(
            Bookmark(key=key, source=name, recording=feed.recording, origin=feed.origin, start=feed.start), interval
        )
        return news

    def _take_up(self, mark: Bookmark, interval: float) -> None:
        self._mark, self._tracker = mark, Tracker(interval, self._finder.tracking, mark.tracks, mark.position)
        self._announcer = Announcer(mark, self._logbook.camera, self._orders.alerts, self._logbook.new_number)

    def _detected(
        self, feed: Feed, segments: Iterator[Segment], progress: Progress, end: float | None
    ) -> Iterator[tuple[Segment, Detections]]:
        def detect(segment: Segment) -> tuple[Segment, Detections]:
            return segment, self._finder.find(segment.pixels, self._finder.tracking.least, self.layout.region)

        if feed.live:  # Working ahead is quicker for a file, but would only add delay to a stream.
            return map(detect, segments)
        length = min(filter(None, [feed.seconds, end]), default=0) - (self._mark.position or 0)
        frames = math.ceil(length / max(1 / self._orders.rate, feed.spacing)) + 1 if length > 0 else None
        return progress.track(self._model.runtime.batcher.each(segments, detect), "Watching", frames)

    def _analyse(self, segment: Segment, found: Detections, feed: Feed) -> News:
        mark, tracker, layout, (height, width, _) = self._mark, self._tracker, self.layout, segment.pixels.shape
        mark.position, mark.size = segment.time, (width * segment.scale, height * segment.scale)
        self._look(segment, tracker.update(segment, found, layout.region))
        tracker.confirm()
        events, targets = list[Event](), {}
        for track in [track for track in tracker.tracks if track.last_seen == segment.time]:
            answer = self._answer(track)
            events += self._announcer.seen(track, answer, layout.lines)
            if answer and track.number:
                targets[track.number] = track.box, answer
        when = mark.start + segment.time if mark.start and feed.seconds else None
        self.view = View(segment.previews[-1][1].copy(), mark.size, targets, when, tracker.spacing, time.monotonic())
        return self._enter(events)

    def _look(self, segment: Segment, tracks: list[Track]) -> None:
        """Names the few that most need it, so that a crowd takes no longer than one. No announcement waits for that."""
        boxes, is_due = as_boxes(track.box for track in tracks), self._tracker.is_due
        large = is_nameable(self._model, segment.pixels, boxes)  # Specks cost nothing.
        wanted = [at for at, track in enumerate(tracks) if track.looks.wants_another(segment.time, track.quality)]
        wanted.sort(key=lambda at: (tracks[at].looks.count, -tracks[at].hits))
        urgent = [at for at in wanted if not large[at] or (is_due(tracks[at]) and not tracks[at].looks.count)]
        chosen = list(dict.fromkeys(urgent + [at for at in wanted if large[at]][:_LOOKS_PER_FRAME]))
        for at, look in zip(chosen, looks_at(self._model, segment.pixels, boxes, chosen), strict=True):
            tracks[at].looks.add(
                *look, Portrait.of(segment.pixels, boxes[at]), segment.time, tracks[at].quality, tracks[at].clear
            )

    def _answer(self, track: Track) -> Vessel | None:
        if not (track.number or (track.confirmed and track.is_credible(self._finder.tracking.starting))):
            return None
        answer = track.looks.pooled().vessel(self._model.metadata, self._threshold, track.best_score)
        if label := self._logbook.sightings.corrections.get(track.number or 0):
            return answer.model_copy(update={"label": label, "confidence": 1, "unknown": False, "unknown_reason": None})
        return answer

    def _enter(self, events: list[Event], everything: bool = False) -> News:
        tracker, announcer, lines = self._tracker, self._announcer, self.layout.lines
        for track in tracker.tracks:
            if everything or tracker.has_left(track):
                events += announcer.gone(track, lines)
        ended = {track: announcer.record(track) for track in tracker.take_finished(everything)}
        self._mark.tracks = [track for track in tracker.tracks if track.number]
        self._logbook.enter(self._mark, lines, events, ended, last=everything)
        return [*events, *ended.values()]


def _mark(number: int, box: np.ndarray, answer: Vessel) -> Mark:
    return Mark(box, f"{number} {caption(answer)}".strip(), answer.unknown)
