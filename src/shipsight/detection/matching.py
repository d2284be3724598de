"""Compares found boxes with true ones."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shipsight.core.boxes import overlaps, shares_inside, sizes_of
from shipsight.detection.detector import Detections
from shipsight.metrics import share_with_interval
from shipsight.model.report import Finding, Recall

_OVERLAP = 0.5
_SIZES = (16, 48, 144)  # pixels


class Matched(NamedTuple):
    """One photo."""

    true: np.ndarray  # boxes, in pixels
    taken_by: np.ndarray  # for each true box, the place of the detection that found it, or -1
    false_alarms: np.ndarray  # places among the detections
    group: int


def match(found: Detections, true: np.ndarray, ignored: np.ndarray, group: int) -> Matched:
    """By COCO's rule: the surest box first takes the free target that it overlaps most. All boxes are in pixels."""
    taken_by, false_alarms = np.full(len(true), -1), []
    excused = shares_inside(found.boxes, ignored).max(1, initial=0) >= _OVERLAP
    for at in np.argsort(-found.scores, kind="stable"):
        free = overlaps(found.boxes[at], true) * (taken_by < 0)
        if free.max(initial=0) >= _OVERLAP:
            taken_by[free.argmax()] = at
        elif not excused[at]:
            false_alarms.append(at)
    return Matched(true, taken_by, np.array(false_alarms, int), group)


def recalls(photos: Sequence[Matched], names: np.ndarray, order: Sequence[str]) -> list[Recall]:
    """`names` sort all the true boxes into kinds. Those of one group of photos are not independent."""
    found = np.concatenate([photo.taken_by >= 0 for photo in photos])
    groups = np.concatenate([np.full(len(photo.true), photo.group) for photo in photos])

    def recall(name: str) -> Recall:
        share, interval = share_with_interval(found[own := names == name], groups[own])
        return Recall(name=name, targets=own.sum(), found=share, interval=interval)

    return [recall(name) for name in order if name in names]


def finding(photos: Sequence[Matched], min_score: float) -> Finding:
    """There must be at least one true box."""
    sizes = np.concatenate([sizes_of(photo.true) for photo in photos])
    bands = [f"under {_SIZES[0]}", *(f"{low} to {high}" for low, high in pairwise(_SIZES)), f"over {_SIZES[-1]}"]
    bands = [f"{band} pixels" for band in bands]
    return Finding(
        photos=len(photos),
        min_score=min_score,
        recall=recalls(photos, np.full(len(sizes), "all"), ["all"])[0],
        by_size=recalls(photos, np.array(bands)[np.digitize(sizes, _SIZES)], bands),
        false_alarms_a_photo=np.mean([len(photo.false_alarms) for photo in photos]),
    )
