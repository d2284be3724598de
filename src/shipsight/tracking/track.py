"""All that is known of one vessel."""

from dataclasses import dataclass, field

import numpy as np

from shipsight.core.boxes import overlaps, sizes_of
from shipsight.tracking.arrays import Vector
from shipsight.tracking.course import Course
from shipsight.tracking.lines import Passage
from shipsight.tracking.looks import Looks
from shipsight.tracking.motion import Motion

SAME_BERTH = 0.5  # overlap
_HITS_UNDER_WAY = 5
_MOORING_SECONDS, _PARTIAL_QUALITY, _NEWEST_COLOURS = 10, 0.3, 0.3


@dataclass(eq=False)
class Track:
    first_seen: float
    last_seen: float
    box: Vector  # as it was last seen
    motion: Motion
    colours: Vector
    berth: Vector  # its box when it last shifted
    berthed_at: float | None = None  # None if it never has
    hits: int = 0  # detections that were matched to it
    hits_alone: int = 0  # those in which it lay inside no larger target
    best_score: float = 0
    confirmed: bool = False  # It was seen often enough not to be a glint.
    number: int | None = None  # given when it is first announced
    at_edge: bool = False
    overlapped: bool = False
    exit_size: float | None = None  # the least that it has been, while it crosses the edge that it heads for
    outside: bool = False  # It sailed out of the picture. Whatever comes in there may be another.
    # Since it was last seen: the seconds of frames, and those in which nothing was in the way.
    missed: float = 0
    lost: float = 0
    apart_from: set[int] = field(default_factory=set)  # the numbers of those that were seen to be other vessels
    looks: Looks = field(default_factory=Looks)
    course: Course = field(default_factory=Course)
    passages: dict[str, Passage] = field(default_factory=dict)

    @classmethod
    def starting(cls, box: np.ndarray, colours: np.ndarray, now: float) -> Track:
        return cls(now, now, box, Motion.at(box), colours, box)

    @property
    def clear(self) -> bool:
        return not (self.at_edge or self.overlapped)

    @property
    def quality(self) -> float:
        """Of its present view."""
        return float(sizes_of(self.box)) * (1 if self.clear else _PARTIAL_QUALITY)

    @property
    def moved(self) -> bool:
        return self.course.moved

    @property
    def moored(self) -> bool:
        still = self.berthed_at is None or self.last_seen - self.berthed_at >= _MOORING_SECONDS
        return self.confirmed and still and not self.outside

    def sight(self, box: np.ndarray, score: float, colours: np.ndarray, now: float) -> None:
        if overlaps(self.berth, self.motion.box) <= SAME_BERTH:
            self.berth, self.berthed_at = self.motion.box, now
        # Once it has been seen whole, a part of it or of its neighbour doesn't change its colours.
        if self.clear or not self.looks.clear:
            self.colours = self.colours + _NEWEST_COLOURS * (colours - self.colours)
        self.last_seen, self.box, self.hits, self.missed, self.lost = now, box, self.hits + 1, 0, 0
        self.outside = False
        self.best_score = max(self.best_score, float(score))

    def absorb(self, later: Track) -> None:
        """Goes on as a new track that has turned out to be this vessel."""
        self.motion, self.at_edge, self.overlapped = later.motion, later.at_edge, later.overlapped
        self.sight(later.box, later.best_score, later.colours, later.last_seen)
        self.exit_size = None
        self.looks.absorb(later.looks)
        self.passages = later.passages | self.passages

    def is_credible(self, min_score: float) -> bool:
        """Whether its best detection still counts once the judge has seen it. No false alarm keeps under way."""
        if not self.looks.count:
            return False
        under_way = self.moved and self.hits >= _HITS_UNDER_WAY
        return under_way or max(self.best_score, min_score) * self.looks.pooled().plausibility >= min_score
