import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipsight.data.video.segments import Segment
from shipsight.detection.detector import Detections
from shipsight.detection.general import GeneralDetector
from shipsight.inference.classification import Classification
from shipsight.tracking.lines import Line, Passage
from shipsight.tracking.looks import Looks
from shipsight.tracking.portraits import Portrait
from shipsight.tracking.tracker import Tracker

SIZE = 320
HULLS = [np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1) for seed in (1, 2)]
SHORE = np.full((SIZE, SIZE, 3), 90, np.uint8)
SHORE[:80] = np.random.default_rng(0).integers(0, 256, (8, 32, 3)).repeat(10, 0).repeat(10, 1)


def box_at(left, top=0.4):
    return np.array([left, top, left + 0.1, top + 0.1])


def followed(frames, step=0.5, merging=False, pan=0):
    """Each frame has the left edges of the hulls in view, by kind. With `merging`, those that touch share one box."""
    tracker, ended, numbers = Tracker(0.5, GeneralDetector.tracking), [], iter(range(1, 99))
    for at, lefts in enumerate(frames):
        pixels, now = np.roll(SHORE, at * pan, axis=1), at * step
        for kind, left in lefts.items():
            pixels[128:160, round(left * SIZE) :][:, :32] = HULLS[kind]
        boxes = np.array([box_at(left) for left in lefts.values()]).reshape(-1, 4)
        if merging and np.ptp(boxes[:, 0]) < 0.1:
            boxes = np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)][None]
        found = Detections(boxes, np.full(len(boxes), 0.99))
        for track in tracker.update(Segment(now, pixels, [(now, pixels)]), found):
            if track.looks.wants_another(now, track.quality):
                track.looks.add(pixels, Classification(np.ones(1), 0), Portrait.of(pixels, track.box), now, 1, True)
        tracker.confirm()
        for track in tracker.tracks:
            track.number = track.number or (next(numbers) if track.confirmed else None)
        ended += tracker.take_finished()
    return ended + tracker.take_finished(everything=True)


def spans(lefts, step=0.5):
    tracks = followed([{} if left is None else {0: left} for left in lefts], step)
    return [(track.first_seen, track.last_seen) for track in tracks]


def test_a_track_counts_from_three_detections_and_starts_at_the_first():
    assert spans([None] * 4 + [0.3] * 3 + [None] * 20) == [(2, 3)]
    assert spans([None] * 4 + [0.3] * 2 + [None] * 20) == []


@pytest.mark.parametrize("hidden", [12, 600])
def test_a_vessel_that_arrives_moors_and_is_hidden_is_one_track(hidden):
    lefts = [min(0.5, at / 40) for at in range(60)] + [None] * hidden + [0.5] * 4
    assert spans(lefts) == [(0, (len(lefts) - 1) / 2)]


@pytest.mark.parametrize("speed", [0, 0.04, 0.2])
def test_a_frame_every_ten_seconds_gives_tracks(speed):
    assert spans([None, None, *(0.05 + speed * at for at in range(5)), None], step=10) == [(20, 60)]


@pytest.mark.parametrize(("kind", "tracks"), [(0, 1), (1, 2)])
def test_what_comes_from_behind_an_island_is_the_same_vessel_only_if_it_looks_it(kind, tracks):
    frames = [{} if 20 <= at < 50 else {kind * (at >= 50): 0.05 + at / 100} for at in range(70)]
    assert len(followed(frames)) == tracks


def test_two_vessels_that_pass_in_one_box_keep_their_tracks():
    tracks = followed([{0: 0.1 + at / 100, 1: 0.8 - at / 100} for at in range(70)], merging=True)
    assert sorted((track.course.direction, track.first_seen, track.last_seen) for track in tracks) == [
        ("left", 0, 34.5),
        ("right", 0, 34.5),
    ]


def test_a_swing_at_anchor_is_no_movement():
    (track,) = followed([{0: 0.4 + 0.03 * np.sin(at / 5)} for at in range(100)])
    assert (track.moved, track.moored) == (False, True)


@pytest.mark.parametrize(("pan", "moved"), [(4, False), (0, True)])
def test_the_cameras_own_movement_is_not_the_vessels(pan, moved):
    (track,) = followed([{0: 0.1 + 4 * at / SIZE} for at in range(40)], pan=pan)
    assert track.moved == moved


def pooled(*results):
    looks, pixels = Looks(), HULLS[0]
    for quality, result in results:
        looks.add(pixels, result, Portrait.of(pixels, box_at(0)), 0, quality, clear=True)
    return looks.pooled()


def test_looks_are_pooled_by_their_size_without_growing_certain():
    views = [(0.1, [0.1, 0.9]), (0.3, [0.8, 0.2]), (0.3, [0.8, 0.2])]
    result = pooled(*((side, Classification(np.array(shares), side)) for side, shares in views))
    odds = (1 / 9) ** (1 / 7) * 4 ** (6 / 7)
    assert (result.probabilities[0], result.unknown_score) == pytest.approx((odds / (1 + odds), 0.19 / 0.7))


def test_a_vessel_that_came_close_is_not_held_to_how_it_looked_as_a_speck():
    speck = 1, Classification(np.array([0.1, 0.9]), 100, None, "too_small")
    assert pooled(speck).reason == "too_small"
    result = pooled(speck, (1, Classification(np.array([0.8, 0.2]), 0.5)))
    assert (result.probabilities[0], result.unknown_score) == pytest.approx((0.8, 0.5))


def crossings(middles, ends=(0.5, 0.2, 0.5, 0.6), top=0.4):
    line, boxes = Line(name="gate", ends=ends), [box_at(middle - 0.05, top) for middle in middles]
    passage, counted = Passage(boxes[0]), []
    for at, box in enumerate(boxes):
        passage.follow(line, box, at / 2)
        if passage.has_crossed(line, at / 2, leaving=at == len(boxes) - 1):
            counted.append(line.towards(passage.side, np.array([16, 9])))
    return counted


@given(st.lists(st.floats(0.38, 0.62), max_size=30), st.booleans())
def test_however_a_vessel_dithers_it_is_counted_once(dithering, drawn_upwards):
    ends = (0.5, 0.6, 0.5, 0.2) if drawn_upwards else (0.5, 0.2, 0.5, 0.6)
    assert crossings([0.1, *dithering, 0.9], ends) == ["right"]
    assert crossings([0.9, *dithering, 0.1], ends) == ["left"]


def test_only_going_right_across_between_the_ends_is_a_crossing():
    assert crossings([0.1, 0.9, 0.1]) == ["right", "left"]
    assert crossings([0.1, 0.53, 0.1]) == []
    assert crossings([0.1, 0.9], top=0.7) == []
