import numpy as np
import pytest
from helpers import KINDS, film, harbour, put, write

import shipsight
from shipsight.data.drawings import draw

SMALL = ["--size", "192x128"]


def test_the_student_is_an_ordinary_calibrated_model(small_path, onnx_path, model, drawings):
    student = shipsight.load(small_path)
    assert (student.classes, student.metadata.framing) == (model.classes, model.metadata.framing)
    assert student.metadata.calibration.calibrated
    assert student.metadata.calibration.temperature != model.metadata.calibration.temperature
    assert student.evaluate(drawings).macro_accuracy > 0.9
    assert onnx_path.stat().st_size < 15e6


def test_it_learns_from_the_teacher_alone_and_then_claims_no_accuracy(run, model_path, drawings, tmp_path):
    for kind in KINDS:
        for seed in range(200, 205):
            put(tmp_path / f"footage/{kind}{seed}.jpg", draw(kind, seed))
    put(tmp_path / "footage/black.jpg", draw(None, 0).point(lambda _: 0))
    report = run("distill", model_path, tmp_path / "footage", "--out", tmp_path / "m", "--json", *SMALL).json
    assert (report["estimated_macro_accuracy"], report["calibrated"]) == (None, False)
    assert 10 <= report["photos"] <= 15
    student = shipsight.load(tmp_path / "m")
    assert student.evaluate(drawings).macro_accuracy > 0.8
    assert student.evaluate(drawings / "train").trained_on == 30


def test_videos_give_their_vessels_and_test_photos_stay_out(model_path, drawings, detector_path, tmp_path):
    teacher, video = shipsight.load(model_path), film(tmp_path / "a.mp4", [harbour(0.25, 0.75)] * 21)
    teacher.metadata.calibration.unknown_rate = 0
    student = shipsight.distill(
        teacher, [drawings, video], unlabelled=drawings, detector=detector_path, settings={"size": "192x128"}
    )
    assert student.report.photos == 30 + 2 * 2
    assert student.evaluate(drawings).trained_on == 0


def test_a_teacher_that_learnt_noise_by_heart_does_not_raise_the_estimate(drawings, tmp_path):
    paths = sorted(drawings.glob("*/*/*.jpg"))
    lines = map("{},{}".format, paths, np.random.default_rng(0).permutation(len(paths)) % 3, strict=False)
    table = write(tmp_path / "t.csv", "\n".join(lines))
    settings = {"size": "192x128"}
    teacher = shipsight.train(table, method="mobile", settings=settings)
    report = shipsight.distill(teacher, table, settings=settings).report
    assert report.estimated_macro_accuracy == pytest.approx(teacher.report.estimated_macro_accuracy, abs=0.08)
    assert "a student that had only the labels" in report.basis
