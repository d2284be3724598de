"""COCO's average precision, from its own implementation."""

import io
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from shipsight.data.writers import coco_annotation

_MOST_BOXES = 1000  # a photo. COCO's own 100 is too few for a harbour.


class Entry(NamedTuple):
    photo: int
    category: int
    box: Sequence[float]
    score: float = 1
    crowd: bool = False


def average_precisions(true: Iterable[Entry], found: Iterable[Entry], photos: int, categories: int) -> np.ndarray:
    """categories × the ten overlaps from 0.5 to 0.95. It is NaN for a category with no true box."""
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_indexed(true, photos, categories), _indexed(found, photos, categories), "bbox")
        limits = evaluation.params
        limits.maxDets, limits.areaRng, limits.areaRngLbl = [_MOST_BOXES], [[0, np.inf]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0].mean(1).T
    return np.where(precision < 0, np.nan, precision)


def _indexed(entries: Iterable[Entry], photos: int, categories: int) -> Any:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(photos)],
        "categories": [{"id": number} for number in range(categories)],
        "annotations": [
            coco_annotation(number, item.photo, item.category, item.box, score=item.score, iscrowd=int(item.crowd))
            for number, item in enumerate(entries, 1)
        ],
    }
    coco.createIndex()
    return coco
