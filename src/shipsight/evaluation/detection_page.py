"""The page that `evaluate --detect --report` writes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from shipsight.core.boxes import Box, centres_of, sizes_of
from shipsight.core.errors import Unreadable
from shipsight.core.images import Crop, decode
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.core.words import confidence
from shipsight.data.splits import evenly
from shipsight.evaluation.outcome import Outcome, detections_of
from shipsight.evaluation.results import DetectionEvaluation
from shipsight.reports.marks import draw_box
from shipsight.reports.pages import write_page
from shipsight.reports.pictures import BOX_COLOUR, data_address, fitted

_SHOWN, _SIDE = 60, 320
_LEAST_VIEW, _VIEW = 96, 2.5  # in pixels, and in lengths of the box
_TRUE_COLOUR, _FAULT_COLOUR = (255, 255, 255), (255, 50, 50)


class _Fault(NamedTuple):
    rank: float
    outcome: Outcome
    box: Box
    text: str


def write_detection_page(
    path: Path, result: DetectionEvaluation, description: str, outcomes: list[Outcome], progress: Progress
) -> None:
    misses = [
        _Fault(float(sizes_of(np.array(item.box))), outcome, item.box, item.label)
        for outcome in outcomes
        for item, at in zip(outcome.image.objects, outcome.matched.taken_by, strict=True)
        if at < 0
    ]
    false_alarms = [
        _Fault(vessel.detection_score, outcome, vessel.box, f"{vessel.label or 'Unnamed'}, score {score}")
        for outcome in outcomes
        for vessel in (outcome.listed[at] for at in outcome.matched.false_alarms)
        if vessel.box and (score := confidence(vessel.detection_score))
    ]

    def shown(faults: list[_Fault], task: str) -> tuple[int, list[tuple[_Fault, str]]]:
        ranked = sorted(faults, key=lambda fault: -fault.rank)
        few = evenly(ranked, _SHOWN)
        return len(faults), list(zip(few, progress.track(map_ahead(_picture, few), task, len(few)), strict=True))

    sections = {"misses": shown(misses, "Drawing misses"), "false_alarms": shown(false_alarms, "Drawing false alarms")}
    write_page(path, "detection", result=result, model=description, **sections)


def _picture(fault: _Fault) -> str:
    box = np.array(fault.box)
    reach = max(_LEAST_VIEW, _VIEW * (box[2:] - box[:2]).max()) * np.array([1, 0.75]) / 2
    left, top, right, bottom = np.r_[centres_of(box) - reach, centres_of(box) + reach].round().tolist()
    photo = decode(Crop(fault.outcome.image.path, (left, top, right, bottom)), _SIDE)
    if isinstance(photo, Unreadable):
        return ""
    pixels, region = np.array(fitted(photo.pixels, _SIDE, enlarge=True)), np.array(photo.region)
    found = detections_of(fault.outcome.listed).boxes
    for boxes, colour in [(fault.outcome.matched.true, _TRUE_COLOUR), (found, BOX_COLOUR), (box[None], _FAULT_COLOUR)]:
        for corners in (boxes - np.tile(region[:2], 2)) / np.tile(region[2:] - region[:2], 2):
            if (corners[:2] < 1).all() and (corners[2:] > 0).all():
                draw_box(pixels, corners, colour)
    return data_address(fitted(pixels, _SIDE))
