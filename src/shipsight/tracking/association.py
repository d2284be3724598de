"""Decides which detection is which track, and which new track is a vessel that has come back."""

from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from shipsight.core.boxes import as_boxes, centres_of, overlaps, shares_inside, sizes_of
from shipsight.tracking.colours import colour_gap
from shipsight.tracking.track import SAME_BERTH, Track

# Costs are negative log likelihoods, and a pair that costs more than the first is no pair.
_MOST_COST, _FAINT, _UNCONFIRMED, _AT_BERTH, _OVERLAPPING = 9, 3, 1, 5, 5.5
_SIZE_SPREAD, _COLOUR_SPREAD = 0.35, 6  # of the logarithm of a side, and in levels
_SWOLLEN = 1.4
_INSIDE, _FITS_BOTH, _FITS_BETTER = 0.6, 0.6, 0.08
# To be the same vessel: its portraits' correlation, or the overlap of its class probabilities and the ratio of sizes.
_SAME_PORTRAIT, _SAME_CLASSES, _SAME_SIZE = 0.75, 0.6, 1.8
_SAME_COLOURS, _LIKE_COLOURS = 9, 20  # levels
_RETURN_REACH, _MOST_OVERRUN = 1.5, 2.5  # in sizes, and in times the way that was expected


def matched(
    tracks: list[Track], boxes: np.ndarray, colours: np.ndarray, faint: np.ndarray, patience: float
) -> dict[int, Track]:
    """By place among the boxes. A faint one may only carry on a confirmed track."""
    gains = np.zeros((len(tracks), len(boxes)))
    for row, track in zip(gains, tracks, strict=True):
        handicaps = _FAINT * faint if track.confirmed else np.where(faint, np.inf, _UNCONFIRMED)
        row[:] = (_MOST_COST - _costs(track, boxes, colours, patience) - handicaps).clip(min=0)
    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    return {int(place): tracks[at] for at, place in pairs if gains[at, place] > 0}


def _costs(track: Track, boxes: np.ndarray, colours: np.ndarray, patience: float) -> np.ndarray:
    costs, motion = np.full(len(boxes), np.inf), track.motion
    if track.lost <= patience and not track.outside:
        # At the frame's edge a box grows and shrinks, and shows another part of the vessel each time.
        leeway = 2 if track.at_edge else 1
        growth = np.square(np.log((boxes[:, 2:] - boxes[:, :2]) / motion.extent) / (leeway * _SIZE_SPREAD)).sum(1) / 2
        costs = motion.surprise(boxes) + growth + colour_gap(track.colours, colours) / (leeway * _COLOUR_SPREAD)
        if not track.missed:  # A detector may give a whole ship in one frame and half of it in the next.
            costs = np.where(overlaps(motion.box, boxes) > 0.3, np.minimum(costs, _OVERLAPPING), costs)
    if track.exit_size:  # What swells again where a vessel was going out may be another that is coming in.
        costs[sizes_of(boxes) > _SWOLLEN * track.exit_size] = np.inf
    if track.moored:
        costs = np.where(overlaps(track.box, boxes) > SAME_BERTH, np.minimum(costs, _AT_BERTH), costs)
    return costs


def shared_boxes(tracks: list[Track], boxes: np.ndarray) -> dict[int, tuple[Track, Track]]:
    """The boxes that fit two known vessels together better than either. They belong to neither."""
    expected, shared = as_boxes(track.motion.box for track in tracks), {}
    for place, inside in enumerate(shares_inside(expected, boxes).T > _INSIDE):
        for first, second in combinations(np.flatnonzero(inside), 2):
            if tracks[first].number in tracks[second].apart_from:
                pair = expected[[first, second]]
                fit = overlaps(np.r_[pair[:, :2].min(0), pair[:, 2:].max(0)], boxes[place])
                if fit > max(_FITS_BOTH, overlaps(pair, boxes[place]).max() + _FITS_BETTER):
                    shared[place] = tracks[first], tracks[second]
    return shared


def returning(new: Track, tracks: list[Track]) -> Track | None:
    """The missing vessel that it looks most like, of those that could have come to be here."""
    likenesses = {}
    for old in tracks:
        if old.number and old.last_seen < new.first_seen and _is_within_reach(new, old):
            likeness, gap = old.looks.resemblance(new.looks)
            if (likeness > _SAME_PORTRAIT and gap < _LIKE_COLOURS) or (
                gap < _SAME_COLOURS and _has_only_turned(new, old)
            ):
                likenesses[old] = likeness
    return max(likenesses, key=likenesses.__getitem__, default=None)


def _is_within_reach(new: Track, old: Track) -> bool:
    """Anywhere from where it vanished to well beyond where its last steps, or its last leg, would have taken it."""
    unit, start = np.maximum(old.motion.unit, new.motion.unit), centres_of(old.box)
    ways = np.array([old.motion.centre - start, old.course.velocity * (new.last_seen - old.last_seen)]) / unit
    shift = (centres_of(new.berth) - start) / unit
    nearest = ways * (ways @ shift / (np.square(ways).sum(1) + 1e-9)).clip(0, _MOST_OVERRUN)[:, None]
    return bool(np.hypot(*(shift - nearest).T).min() < _RETURN_REACH)


def _has_only_turned(new: Track, old: Track) -> bool:
    """Away from the edges, where vessels don't come from nowhere, it need not show the same face."""
    agreement = np.sqrt(old.looks.pooled().probabilities * new.looks.pooled().probabilities).sum()
    return bool(
        not (old.at_edge or new.at_edge)
        and abs(np.log(sizes_of(new.box) / sizes_of(old.box))) < np.log(_SAME_SIZE)
        and agreement > _SAME_CLASSES
    )
