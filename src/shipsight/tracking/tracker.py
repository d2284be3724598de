"""Starts, carries on and ends tracks."""

import statistics
from collections import deque
from collections.abc import Iterable

import numpy as np

from shipsight.core.boxes import WHOLE_FRAME, Box, areas_of, as_boxes, overlaps, shares_inside, sizes_of
from shipsight.data.video.segments import Segment
from shipsight.detection.detector import Detections, TrackingScores
from shipsight.detection.framing import prominence
from shipsight.tracking.association import matched, returning, shared_boxes
from shipsight.tracking.camera_motion import CameraMotion
from shipsight.tracking.colours import colours_of
from shipsight.tracking.motion import Motion
from shipsight.tracking.track import Track

_CONFIRMING_SECONDS, _MOST_HITS = 2.05, 3
# Seconds out of sight: for which its motion alone finds it again, before it has left, and for which it may return.
_COASTING, _HIDDEN, _RETURNING = 4, 30, 60
_BEHIND_ANOTHER, _MOORED = 120, 600
_LONGEST_STEP = 1.5  # However far apart frames are, a vessel is sought no further than in this many seconds.
_EDGE, _SIDES = 0.01, ("left", "up", "right", "down")
_IN_PICTURE, _COVERED = 0.7, 0.4  # shares of the box where a vessel is expected


class Tracker:
    def __init__(self, interval: float, scores: TrackingScores, tracks: Iterable[Track] = (), now: float | None = None):
        """To go on from an earlier run, give its `tracks`, and the second that it reached."""
        self.tracks, self._scores, self._interval, self._now = list(tracks), scores, interval, now
        self._gaps: deque[float] = deque(maxlen=9)
        self._camera = CameraMotion()

    def update(self, segment: Segment, found: Detections, region: Box | None = None) -> list[Track]:
        """The tracks that are in view, the most prominent first."""
        found, now, size = found.chosen(areas_of(found.boxes) > 0), segment.time, segment.pixels.shape[1::-1]
        gap = self._advance(now, self._camera.since_last(segment.previews[-1][1], found.boxes))
        sure = found.boxes[found.scores >= self._scores.sure]
        recent = [track for track in self.tracks if track.number and track.lost <= self._at_least(_COASTING)]
        shared = shared_boxes(recent, found.boxes)
        sharing = {track: found.boxes[place] for place, pair in shared.items() for track in pair}
        boxes, scores = found.chosen(~np.isin(range(len(found.boxes)), list(shared)))

        colours = colours_of(segment.pixels, boxes)
        pairs = matched(self.tracks, boxes, colours, scores < self._scores.sure, self._at_least(_COASTING))
        for place, track in pairs.items():
            if track.lost > self._at_least(_COASTING):
                track.motion = Motion.at(boxes[place])
            track.motion.correct(boxes[place])
        for place in set(np.flatnonzero(scores >= self._scores.starting).tolist()) - pairs.keys():
            self.tracks.append(pairs.setdefault(place, Track.starting(boxes[place], colours[place], now)))
        _survey(list(pairs.values()), boxes[list(pairs)], bounds := np.array(region or WHOLE_FRAME))
        for place, track in pairs.items():
            track.sight(boxes[place], scores[place], colours[place], now)
        for track in self.tracks:
            if track.last_seen < now:
                self._miss(track, gap, sharing.get(track), sure, bounds)
            if not track.missed:
                track.course.follow(track.motion, now, np.array(size))
        return [pairs[place] for place in sorted(pairs, key=lambda place: -prominence(boxes[place]))]

    def is_due(self, track: Track) -> bool:
        """Whether it can be confirmed as soon as it has been looked at. Sparse frames can't be waited for."""
        return not track.confirmed and track.hits >= min(int(_CONFIRMING_SECONDS / self.spacing) + 1, _MOST_HITS)

    def confirm(self) -> None:
        for track in [track for track in self.tracks if self.is_due(track)]:
            track.confirmed = True
            if earlier := returning(track, self.tracks):
                earlier.absorb(track)
                self.tracks.remove(track)

    def has_left(self, track: Track) -> bool:
        return self._is_missing(track, _COASTING if track.outside else _HIDDEN)

    def take_finished(self, everything: bool = False) -> list[Track]:
        """Those that can no longer come back."""
        finished = {track for track in self.tracks if everything or self._is_finished(track)}
        self.tracks = [track for track in self.tracks if track not in finished]
        for track in self.tracks if finished else ():
            track.apart_from -= {other.number for other in finished}
        return sorted((track for track in finished if track.number), key=lambda track: track.number or 0)

    def _is_finished(self, track: Track) -> bool:
        if not track.confirmed:
            return (self._now or 0) + self.spacing - track.first_seen > _CONFIRMING_SECONDS + 0.25 * self.spacing
        return self._is_missing(track, _RETURNING)

    def _is_missing(self, track: Track, seconds: float) -> bool:
        if track.moored and track.number:
            return track.missed > self._at_least(_MOORED)
        return track.lost > self._at_least(seconds) or track.missed > self._at_least(_BEHIND_ANOTHER)

    @property
    def spacing(self) -> float:
        """The usual time between frames, which in a time-lapse is longer than was asked for."""
        return max(self._interval, statistics.median_low(self._gaps or [0]))

    def _at_least(self, seconds: float) -> float:
        return max(seconds, 2.5 * self.spacing)

    def _advance(self, now: float, warp: np.ndarray) -> float:
        gap, self._now = 0 if self._now is None else now - self._now, now
        for track in self.tracks:
            track.motion.predict(min(gap * min(1, _LONGEST_STEP / self.spacing), _RETURNING), warp)
            track.course.pan(warp)
        self._gaps.extend([gap] if gap else [])
        # Through a gap in the stream, a moving vessel is lost, but a moored one must still be waited for.
        for track in self.tracks if gap > self._at_least(_COASTING) else ():
            track.lost += gap
        return min(gap, self._at_least(_COASTING))

    def _miss(
        self, track: Track, gap: float, shared: np.ndarray | None, others: np.ndarray, bounds: np.ndarray
    ) -> None:
        if shared is not None:
            track.motion.keep_within(shared)
            track.box, track.last_seen, track.overlapped = track.motion.box, self._now or 0, True
            track.missed = track.lost = 0
        else:
            expected = track.motion.box[None]
            going_out = track.at_edge and track.course.direction
            track.outside |= bool(going_out and shares_inside(expected, bounds[None]) < _IN_PICTURE)
            track.missed += gap
            track.lost += gap * bool(track.outside or shares_inside(expected, others).max(initial=0) < _COVERED)


def _survey(tracks: list[Track], boxes: np.ndarray, bounds: np.ndarray) -> None:
    """Notes how each box lies to the frame and to the others."""
    boxes, areas = as_boxes(boxes), areas_of(boxes)
    inside, apart = shares_inside(boxes, boxes) * ~np.eye(len(boxes), dtype=bool), overlaps(boxes[:, None], boxes) == 0
    numbers = np.array([track.number or 0 for track in tracks], int)
    for at, track in enumerate(tracks):
        touched = [side for side, gap in zip(_SIDES, np.abs(boxes[at] - bounds), strict=True) if gap < _EDGE]
        size, track.at_edge = float(sizes_of(boxes[at])), bool(touched)
        track.exit_size = min(size, track.exit_size or size) if track.course.direction in touched else None
        # A speck in front of a ship hides little of it, and one that lies wholly in front of it is not hidden.
        track.overlapped = bool(((inside[at] > 0.2) & (areas < 6 * areas[at])).any())
        track.hits_alone += not ((inside[at] > 0.7) & (areas > areas[at])).any()
        track.apart_from.update(numbers[apart[at] & (numbers > 0)].tolist())
