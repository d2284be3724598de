"""Follows detections from frame to frame, and pools what the model makes of each vessel."""

import statistics
from collections import deque
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import supervision
from trackers import BIoU, BoTSORTTracker

from shipsight.core.boxes import overlaps
from shipsight.detection.detector import Detections, TrackingScores
from shipsight.detection.framing import prominence
from shipsight.inference.classification import Classification
from shipsight.model.calibration import POOR_VIEWS, UnknownReason

_HIDDEN_SECONDS, _MOORED_SECONDS = 4, 600
_LEAST_HITS = 3
_SAME_BERTH, _MOORING_SECONDS = 0.5, 10
# Frames this many seconds apart are too sparse for the tracker, and a vessel may move this many lengths between them.
_SPARSE_SECONDS, _SPARSE_REACH = 2, 4
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 30


@dataclass(eq=False)
class Track:
    first_seen: float
    berth: np.ndarray  # its box when it last moved
    berthed_at: float | None = None  # None if it never has
    last_seen: float = 0
    box: np.ndarray = field(default_factory=lambda: np.zeros(4))
    watched_at: float = 0  # when it was last seen, on a clock that stands still while a stream is down
    hits: int = 0  # detections that were matched to it
    number: int | None = None  # given once it has been seen often enough not to be a glint
    best_score: float = 0
    looks: int = 0
    crop: np.ndarray | None = None
    crop_quality: float = -1
    _looked_at: float = 0
    # By reason, the looks' weighted sums of 1, the unknown score, the plausibility and the log probabilities.
    _sums: dict[UnknownReason, np.ndarray] = field(default_factory=dict)

    @property
    def quality(self) -> float:
        """Of its present view: large, and not cut off by the frame."""
        whole = self.box[:2].min() > 0.005 and self.box[2:].max() < 0.995
        return float(np.sqrt((self.box[2:] - self.box[:2]).prod())) * (1 if whole else 0.3)

    @property
    def moored(self) -> bool:
        return self.number is not None and (
            self.berthed_at is None or self.last_seen - self.berthed_at >= _MOORING_SECONDS
        )

    def move_to(self, box: np.ndarray, score: float, now: float, watched: float) -> None:
        if overlaps(self.berth, box[None])[0] <= _SAME_BERTH:
            self.berth, self.berthed_at = box, now
        self.last_seen, self.watched_at, self.box, self.hits = now, watched, box, self.hits + 1
        self.best_score = max(self.best_score, float(score))

    def wants_a_look(self) -> bool:
        """Neighbouring frames say much the same, so looks get rarer, unless the view is far better than any before."""
        pause = min(_FIRST_PAUSE * 2 ** min(self.looks - 1, 8), _LONGEST_PAUSE)
        return not self.looks or self.last_seen - self._looked_at >= pause or self.quality > 1.4 * self.crop_quality

    def add_look(self, crop: np.ndarray, result: Classification) -> None:
        self.looks, self._looked_at = self.looks + 1, self.last_seen
        look = np.r_[1, result.unknown_score, result.plausibility, np.log(result.probabilities.clip(min=1e-12))]
        self._sums[result.reason] = self._sums.get(result.reason, 0) + self.quality * look
        if self.quality > self.crop_quality:
            self.crop, self.crop_quality = crop, self.quality

    def pooled(self) -> Classification:
        """A mean and not a product: looks at one vessel share their errors, so many don't justify certainty."""
        # A vessel that came close is not held to how it looked as a speck.
        sums = {reason: part for reason, part in self._sums.items() if reason not in POOR_VIEWS} or self._sums
        total = np.sum(list(sums.values()), axis=0)
        unknown_score, plausibility, *logarithms = total[1:] / total[0]
        shares, reason = np.exp(logarithms), max(sums, key=lambda reason: sums[reason][0])
        return Classification(shares / shares.sum(), unknown_score, None, reason, plausibility)

    def is_credible(self, min_score: float) -> bool:
        """Whether its best detection still counts once the judge has seen it."""
        return self.looks > 0 and max(self.best_score, min_score) * self.pooled().plausibility >= min_score


class Tracks:
    def __init__(self, rate: float, first_number: int, scores: TrackingScores) -> None:
        self._scores = scores
        self._interval, self._hidden = 1 / rate, max(_HIDDEN_SECONDS, 2.5 / rate)
        self._tracker = BoTSORTTracker(
            lost_track_buffer=round(30 * self._hidden),  # in thirtieths of a second
            frame_rate=rate,
            track_activation_threshold=scores.starting,
            high_conf_det_threshold=scores.sure,
            minimum_consecutive_frames=1,
            # Between detections, a small boat moves further than its own length.
            iou=BIoU(0.5),
            minimum_iou_threshold_first_assoc=0.15,
            minimum_iou_threshold_unconfirmed_assoc=0.15,
            minimum_iou_threshold_second_assoc=0.3,
            cmc_downscale=2,
        )
        self._by_id: dict[int, Track] = {}
        self._unconfirmed: list[Track] = []  # The tracker names a vessel only when it sees it a second time.
        self._own_ids = count(-2, -1)  # for tracks that the tracker has not named
        self._gaps: deque[float] = deque(maxlen=9)
        self._next_number, self._watched, self._tracker_time = first_number, 0.0, 0.0
        self._last_time: float | None = None

    def update(self, now: float, found: Detections, preview: np.ndarray) -> list[tuple[Track, int]]:
        """Each track that is in view, most prominent first, with its place among the detections."""
        self._advance(now)
        detections = supervision.Detections(
            found.boxes * np.tile(preview.shape[1::-1], 2),
            confidence=found.scores,
            data={"place": np.arange(len(found.boxes))},
        )
        tracked = self._tracker.update(detections, preview, timestamp=self._tracker_time)
        ids = dict(zip(np.asarray(tracked.tracker_id).tolist(), tracked.data.get("place", []), strict=True))
        ids.pop(-1, None)
        in_view = {int(place): self._by_id[identity] for identity, place in ids.items() if identity in self._by_id}
        identities, unconfirmed = {int(place): identity for identity, place in ids.items()}, []
        for place, box in enumerate(found.boxes):
            identity = identities.get(place)
            if place in in_view or (identity is None and found.scores[place] < self._scores.sure):
                continue
            earlier = self._continued(box, list(in_view.values()), named=identity is not None)
            if identity is not None:
                in_view[place] = earlier or Track(now, box)
                self._by_id = {key: track for key, track in self._by_id.items() if track is not earlier}
                self._by_id[identity] = in_view[place]
            elif earlier:
                in_view[place] = earlier
                if earlier not in self._by_id.values():
                    self._by_id[next(self._own_ids)] = earlier
            elif found.scores[place] >= self._scores.starting:
                unconfirmed.append(Track(now, box))
                unconfirmed[-1].move_to(box, found.scores[place], now, self._watched)
        self._unconfirmed = unconfirmed
        for place, track in in_view.items():
            track.move_to(found.boxes[place], found.scores[place], now, self._watched)
            if track.number is None and track.hits >= _LEAST_HITS:
                track.number, self._next_number = self._next_number, self._next_number + 1
        return sorted(zip(in_view.values(), in_view, strict=True), key=lambda item: -prominence(item[0].box[None])[0])

    def take_finished(self, everything: bool = False) -> list[Track]:
        def finished(track: Track) -> bool:
            return everything or self._watched - track.watched_at > (
                max(_MOORED_SECONDS * track.moored, self._patience)
            )

        taken = [self._by_id.pop(identity) for identity, track in list(self._by_id.items()) if finished(track)]
        counted = (track for track in taken if track.number and track.is_credible(self._scores.starting))
        return sorted(counted, key=lambda track: track.number or 0)

    @property
    def _spacing(self) -> float:
        """The usual time between frames, which in a time-lapse is longer than was asked for."""
        return max(self._interval, statistics.median_low(self._gaps or [0]))

    @property
    def _patience(self) -> float:
        return max(self._hidden, 2.5 * self._spacing) + 1

    def _advance(self, now: float) -> None:
        gap, self._last_time = 0 if self._last_time is None else now - self._last_time, now
        self._gaps.extend([gap] if gap else [])
        # After a gap, moving vessels are gone, but a moored one must still be waited for.
        passed = min(gap, self._patience)
        self._watched += passed
        self._tracker_time += passed * (self._interval / self._spacing if self._spacing > _SPARSE_SECONDS else 1)

    def _continued(self, box: np.ndarray, in_view: list[Track], named: bool) -> Track | None:
        """The track that a box carries on, where the tracker has it as new. `named` says that it has seen it twice."""
        sparse = self._spacing > _SPARSE_SECONDS
        known = [track for track in self._by_id.values() if track not in in_view]
        # A moored boat that the tracker lost, behind a passing ship or in a gap of the stream.
        for track in known if named or sparse else ():
            if track.moored and overlaps(box, track.box[None])[0] > _SAME_BERTH:
                return track
        recent = [track for track in self._unconfirmed if track not in in_view] if named or sparse else []
        recent += [track for track in known if sparse and not track.moored]
        nearest = min(recent, key=lambda track: _lengths_between(box, track.box), default=None)
        return nearest if nearest and _lengths_between(box, nearest.box) < (_SPARSE_REACH if sparse else 2) else None


def _lengths_between(first: np.ndarray, second: np.ndarray) -> float:
    """In the smaller box's longer side. Corners are compared, so a change of size counts too."""
    return float(np.abs(first - second).max() / min((box[2:] - box[:2]).max() for box in (first, second)))
