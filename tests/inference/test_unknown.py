import numpy as np
import pytest
from helpers import KINDS, QUICK, put, write
from PIL import Image, ImageFilter

import shipsight
from shipsight.data.drawings import draw

KNOWN = [draw(kind, seed) for kind in KINDS for seed in range(200, 210)]


def hazy(image, share):
    return Image.blend(image, Image.new("RGB", image.size, (200, 205, 210)), share)


def test_blank_frames_and_untaught_things_are_unknown_and_taught_ones_are_not(model):
    strange = [Image.new("RGB", (320, 200), colour) for colour in ("black", "white", "grey")]
    strange += [draw(None, 0), draw("rock", 0), np.random.default_rng(0).integers(0, 256, (200, 320, 3), np.uint8)]
    assert all(answer.unknown for answer in model.predict(strange))
    flagged = [sum(item.unknown for item in model.predict(KNOWN, unknown_rate=rate)) for rate in (0, None, 0.6)]
    assert flagged[0] == 0
    assert flagged[1] <= 4
    assert flagged[2] >= 10


@pytest.mark.parametrize("file", ["model_path", "onnx_path"])
def test_a_poor_view_is_told_from_a_new_type(request, file):
    tug = draw("tug", 0)
    cases = [
        (tug, None),
        (draw("sailing boat", 50), "unfamiliar"),
        (Image.new("RGB", (320, 200), "grey"), "blank"),
        (hazy(draw("sailing boat", 50), 0.85), "blank"),
        (tug.resize((17, 8)), "too_small"),
        (tug.resize((24, 15)), "too_small"),
        (tug.filter(ImageFilter.GaussianBlur(9)), "too_small"),
    ]
    answers = shipsight.load(request.getfixturevalue(file)).predict(image for image, _ in cases)
    assert [answer.unknown_reason for answer in answers] == [reason for _, reason in cases]
    assert answers[4].confidence < 0.8


def test_haze_raises_the_unknown_score_less_than_it_would(model, model_path):
    unforgiving = shipsight.load(model_path)
    unforgiving.metadata.calibration.usual_view.contrast = 0
    photos = [hazy(image, 0.6) for image in KNOWN[::3]]
    for answer, without in zip(model.predict(photos), unforgiving.predict(photos), strict=True):
        assert answer.unknown_score < without.unknown_score - 0.3
    assert model.predict(KNOWN[::3]) == unforgiving.predict(KNOWN[::3])


def test_a_model_taught_with_small_pictures_names_them(tmp_path):
    for kind in KINDS:
        for seed in range(6):
            put(tmp_path / f"{kind}/{seed}.png", draw(kind, seed).resize((32, 20)))
    (answer,) = shipsight.train(tmp_path, settings=QUICK).predict(draw("tug", 50).resize((32, 20)), unknown_rate=0)
    assert (answer.label, answer.unknown_score < 50) == ("tug", True)


def test_large_named_groups_do_not_loosen_the_threshold(model, drawings, tmp_path):
    lines = [f"{path},{path.parent.name},{path.parent.name} {path.stem < '8'}" for path in drawings.glob("train/*/*")]
    grouped = shipsight.train(write(tmp_path / "t.csv", "\n".join(["path,label,group", *lines])), settings=QUICK)
    assert grouped.report.groups == 6
    strange = [draw(kind, seed) for kind in ("fishing boat", "container ship", "sailing boat") for seed in range(5)]
    flagged, expected = (sum(answer.unknown for answer in each.predict(strange)) for each in (grouped, model))
    assert flagged >= expected - 1 >= 10
