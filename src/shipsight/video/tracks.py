"""Follows detections from frame to frame, and pools what the model makes of each vessel."""

from dataclasses import dataclass, field

import numpy as np
import supervision
from trackers import BIoU, BoTSORTTracker

from shipsight.core.boxes import overlaps
from shipsight.detection.detector import Detections
from shipsight.detection.framing import prominence
from shipsight.inference.classification import Classification
from shipsight.model.calibration import POOR_VIEWS, UnknownReason

LEAST_SCORE = 0.3
_SURE_SCORE, _STARTING_SCORE = 0.6, 0.9
_HIDDEN_SECONDS, _MOORED_SECONDS = 4, 600
_LEAST_HITS = 3
_SAME_BERTH = 0.5
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 30


@dataclass
class Track:
    first_seen: float
    first_box: np.ndarray
    last_seen: float = 0
    box: np.ndarray = field(default_factory=lambda: np.zeros(4))
    watched_at: float = 0  # when it was last seen, on a clock that stands still while a stream is down
    hits: int = 0  # detections that were matched to it
    number: int | None = None  # given once it has been seen often enough not to be a glint
    looks: int = 0
    crop: np.ndarray | None = None
    crop_quality: float = -1
    _looked_at: float = 0
    # For the looks with each reason, the weighted sums of 1, the unknown score and the log probabilities.
    _sums: dict[UnknownReason, np.ndarray] = field(default_factory=dict)

    @property
    def quality(self) -> float:
        """Of its present view: large, and not cut off by the frame."""
        whole = self.box[:2].min() > 0.005 and self.box[2:].max() < 0.995
        return float(np.sqrt((self.box[2:] - self.box[:2]).prod())) * (1 if whole else 0.3)

    @property
    def moored(self) -> bool:
        return self.number is not None and overlaps(self.first_box, self.box[None])[0] > _SAME_BERTH

    def wants_a_look(self) -> bool:
        """Neighbouring frames say much the same, so looks get rarer, unless the view is far better than any before."""
        pause = min(_FIRST_PAUSE * 2 ** min(self.looks - 1, 8), _LONGEST_PAUSE)
        return not self.looks or self.last_seen - self._looked_at >= pause or self.quality > 1.4 * self.crop_quality

    def add_look(self, crop: np.ndarray, result: Classification) -> None:
        self.looks, self._looked_at = self.looks + 1, self.last_seen
        look = np.r_[1, result.unknown_score, np.log(result.probabilities.clip(min=1e-12))]
        self._sums[result.reason] = self._sums.get(result.reason, 0) + self.quality * look
        if self.quality > self.crop_quality:
            self.crop, self.crop_quality = crop, self.quality

    def pooled(self) -> Classification:
        """A mean and not a product: looks at one vessel share their errors, so many don't justify certainty."""
        # A vessel that came close is not held to how it looked as a speck.
        sums = {reason: part for reason, part in self._sums.items() if reason not in POOR_VIEWS} or self._sums
        total = np.sum(list(sums.values()), axis=0)
        shares = np.exp(total[2:] / total[0])
        return Classification(
            shares / shares.sum(), total[1] / total[0], None, max(sums, key=lambda reason: sums[reason][0])
        )


class Tracks:
    def __init__(self, rate: float, first_number: int) -> None:
        self._hidden = max(_HIDDEN_SECONDS, 2.5 / rate)
        self._tracker = BoTSORTTracker(
            lost_track_buffer=round(30 * self._hidden),  # in thirtieths of a second
            frame_rate=rate,
            track_activation_threshold=_STARTING_SCORE,
            high_conf_det_threshold=_SURE_SCORE,
            minimum_consecutive_frames=1,
            # Between detections, a small boat moves further than its own length.
            iou=BIoU(0.5),
            minimum_iou_threshold_first_assoc=0.15,
            minimum_iou_threshold_unconfirmed_assoc=0.15,
            minimum_iou_threshold_second_assoc=0.3,
            cmc_downscale=2,
        )
        self._by_id: dict[int, Track] = {}
        self._next_number, self._last_time, self._watched = first_number, 0.0, 0.0

    def update(self, now: float, found: Detections, preview: np.ndarray) -> list[tuple[Track, int]]:
        """Each track that is in view, most prominent first, with its place among the detections."""
        # After a gap, moving vessels are gone, but a moored one must still be waited for.
        self._watched += min(now - self._last_time, self._hidden + 1)
        self._last_time = now
        detections = supervision.Detections(
            found.boxes * np.tile(preview.shape[1::-1], 2),
            confidence=found.scores,
            data={"place": np.arange(len(found.boxes))},
        )
        tracked = self._tracker.update(detections, preview, timestamp=self._watched)
        ids = dict(zip(np.asarray(tracked.tracker_id).tolist(), tracked.data.get("place", []), strict=True))
        ids.pop(-1, None)
        in_view = []
        for identity, place in ids.items():
            box = found.boxes[place]
            if identity not in self._by_id:
                self._by_id[identity] = self._returned(box, set(ids)) or Track(now, box)
            track = self._by_id[identity]
            track.last_seen, track.watched_at, track.box, track.hits = now, self._watched, box, track.hits + 1
            if track.number is None and track.hits >= _LEAST_HITS:
                track.number, self._next_number = self._next_number, self._next_number + 1
            in_view.append((track, int(place)))
        return sorted(in_view, key=lambda item: -prominence(item[0].box[None])[0])

    def take_finished(self, everything: bool = False) -> list[Track]:
        def finished(track: Track) -> bool:
            return everything or self._watched - track.watched_at > (
                _MOORED_SECONDS if track.moored else self._hidden + 1
            )

        taken = [self._by_id.pop(identity) for identity, track in list(self._by_id.items()) if finished(track)]
        return sorted((track for track in taken if track.number and track.looks), key=lambda track: track.number or 0)

    def _returned(self, box: np.ndarray, in_view: set[int]) -> Track | None:
        """A moored boat that the tracker lost, behind a passing ship or in a gap of the stream."""
        for identity, track in self._by_id.items():
            if identity not in in_view and track.moored and overlaps(box, track.box[None])[0] > _SAME_BERTH:
                return self._by_id.pop(identity)
        return None
