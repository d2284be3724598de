import numpy as np
import pytest
import torch
from helpers import harbour
from hypothesis import given
from hypothesis import strategies as st

from shipsight.core.boxes import WHOLE_FRAME, overlaps
from shipsight.core.progress import Progress
from shipsight.detection.detector import Detections
from shipsight.detection.framing import windows_on
from shipsight.detection.general import GeneralDetector
from shipsight.detection.matching import finding, match
from shipsight.detection.tiles import merged, tiles_for
from shipsight.evaluation.average_precision import Entry, average_precisions
from shipsight.model.metadata import Framing


def found(*rows):
    rows = np.array(rows, float).reshape(-1, 5)
    return Detections(rows[:, :4], rows[:, 4])


def random_boxes(random, count, side=100):
    corners = random.uniform(0, 0.7 * side, (count, 2))
    return np.c_[corners, corners + random.uniform(0.05 * side, 0.3 * side, (count, 2))].round()


def test_tiles_leave_a_cut_ship_to_the_whole_frame_and_its_parts_lose():
    whole = found([0.2, 0.4, 0.8, 0.6, 0.95])
    left = found([0.4, 0.4, 1, 0.6, 0.99], [0.6, 0.42, 0.7, 0.5, 0.99], [0, 0.8, 0.04, 0.82, 0.9])
    boxes, scores = merged([WHOLE_FRAME, (0, 0, 0.5, 1)], [whole, left])
    assert boxes[scores > 0.7] == pytest.approx(np.array([[0.2, 0.4, 0.8, 0.6], [0, 0.8, 0.02, 0.82]]))
    assert len(merged([WHOLE_FRAME], [found()]).boxes) == 0


def test_tiles_find_a_boat_that_the_whole_frame_is_too_coarse_for(detector_path):
    pixels = np.array(harbour(size=(1920, 1080)))
    pixels[800:805, 700:712] = (255, 0, 0)
    assert (len(tiles_for(1920, 1080)), tiles_for(640, 640)) == (9, [])
    assert len(GeneralDetector(detector_path, Progress(), tiles=False).find(pixels, 0.5).boxes) == 0
    (box, *_), _ = GeneralDetector(detector_path, Progress()).find(pixels, 0.5)
    assert box[[0, 3]] * (1920, 1080) == pytest.approx((700, 805), abs=10)


def test_a_target_is_found_once_and_a_box_in_a_crowd_is_excused():
    true, crowd = np.array([[0, 0, 10, 10], [100, 0, 300, 200.0]]), np.array([[500, 0, 900, 90.0]])
    boxes = found([0, 0, 10, 11, 0.5], [0, 0, 10, 12, 0.9], [100, 0, 190, 200, 0.8], [600, 0, 610, 10, 0.7])
    matched = match(boxes, true, crowd, 0)
    assert (matched.taken_by.tolist(), matched.false_alarms.tolist()) == ([1, -1], [2, 0])
    result = finding([matched, match(found(), true[:0], crowd[:0], 1)], 0.5)
    assert (result.recall.found, result.false_alarms_a_photo) == (0.5, 1)
    assert [(item.name, item.found) for item in result.by_size] == [("under 16 pixels", 1), ("over 144 pixels", 0)]


@given(st.integers(0, 1000))
def test_average_precision_agrees_with_our_own_matching(seed):
    random = np.random.default_rng(seed)
    true = random_boxes(random, 6)
    boxes = Detections(
        np.r_[true + random.integers(-2, 3, true.shape) / 1.1, random_boxes(random, 5)], random.random(11)
    )
    hits = np.isin(np.argsort(-boxes.scores), match(boxes, true, true[:0], 0).taken_by).cumsum()
    precision, recall = hits / np.arange(1, 12), hits / 6
    slow = np.mean([precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)])
    entries = [Entry(0, 0, box) for box in true], [Entry(0, 0, *item) for item in zip(*boxes, strict=True)]
    figures = average_precisions(*entries, photos=1, categories=2)
    assert figures[0, 0] == pytest.approx(slow, abs=1e-6)
    assert np.isnan(figures[1]).all()


@pytest.mark.parametrize("margin", [None, 0.05])
def test_windows_hold_their_boxes_and_are_the_same_in_torch(margin):
    boxes, size = random_boxes(np.random.default_rng(0), 30), np.array([100.0, 100])
    framing = Framing(aspect=1.5, fill=(0.5, 0.8), margin=margin)
    windows = windows_on(boxes, size, framing)
    assert (windows[:, :2] <= boxes[:, :2]).all()
    assert (windows[:, 2:] >= boxes[:, 2:]).all()
    assert 0 <= windows.min() < windows.max() <= 100
    assert overlaps(windows_on(torch.tensor(boxes), torch.tensor(size), framing, torch).numpy(), windows).min() > 0.9
