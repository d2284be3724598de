import shutil

import numpy as np
import pytest
from helpers import KINDS, QUICK, as_flags, blotches, film, harbour, put, write
from safetensors import safe_open
from safetensors.torch import save_file

import shipsight
from shipsight.data.drawings import draw, draw_set


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    draw_set(folder := tmp_path_factory.mktemp("few"), 4, KINDS, first_seed=300)
    return folder


def shares(model, photos):
    return np.array([list(answer.probabilities.values()) for answer in model.predict(photos)])


def test_untidy_footage_is_learnt_from_and_none_of_it_is_written(run, few, drawings, tmp_path):
    pool = shutil.copytree(drawings / "train", tmp_path / "pool")
    shutil.copytree(few / "tug", pool / "copies of labelled")
    write(pool / "broken.jpg", "<html>")
    before = sorted(pool.rglob("*"))
    done = run("train", few, "--unlabelled", pool, "--out", tmp_path / "model", "--json", *as_flags(QUICK))
    assert (done.status, len(done.json["unreadable"]), done.json["photos"]) == (1, 1, 12)
    assert "of 30 unlabelled photos" in done.json["notes"][-1]
    assert done.json["unlabelled"] > 15
    assert sorted(pool.rglob("*")) == before
    model = shipsight.load(tmp_path / "model")
    assert model.metadata.finder is None
    assert model.evaluate(drawings).macro_accuracy > 0.9


def test_photos_of_something_else_change_nothing(few, drawings, tmp_path):
    for seed in range(15):
        put(tmp_path / f"{seed}.png", blotches(seed, (240, 160)))
    alone, aided = (shipsight.train(few, settings=QUICK, unlabelled=pool) for pool in ((), tmp_path))
    assert "naming doesn't use them" in aided.report.notes[-1]
    assert (shares(alone, drawings / "test") == shares(aided, drawings / "test")).all()


def test_the_targets_in_a_video_are_offered(few, detector_path, tmp_path):
    video = film(tmp_path / "a.mp4", [harbour(0.1 + step / 100, 0.7) for step in range(12)], rate=1)
    model = shipsight.train(few, settings=QUICK, unlabelled=video, finder=False, detector=detector_path)
    assert "of 14 unlabelled photos" in model.report.notes[-1]


def test_adding_a_class_matches_training_on_everything(run, drawings, tmp_path):
    for part, kinds in (("old", KINDS[:2]), ("new", KINDS[2:])):
        for kind in kinds:
            shutil.copytree(drawings / "train" / kind, tmp_path / part / kind)
    shipsight.train(tmp_path / "old", path := tmp_path / "model", settings=QUICK)
    shutil.rmtree(tmp_path / "old")
    assert run("train", tmp_path / "new", "--from", path, "--out", path).status == 0
    added, whole = shipsight.load(path), shipsight.train(drawings, settings=QUICK)
    assert (added.classes, added.report.photos) == (whole.classes, 30)
    assert shares(added, drawings / "test") == pytest.approx(shares(whole, drawings / "test"), abs=0.1)
    assert added.evaluate(drawings, split="train").on_training_photos
    assert not any(answer.unknown for answer in added.predict(tmp_path / "new"))


def test_a_photo_that_is_given_again_counts_once_under_its_new_label(model, drawings):
    photos, before = sorted((drawings / "train/tug").iterdir()), shares(model, drawings / "test")
    added = shipsight.train(photos[:6], labels=["TUG"] * 3 + ["pilot"] * 3, from_model=model)
    assert {item.label: item.photos for item in added.report.per_class} == {
        "buoy": 10,
        "frigate": 10,
        "pilot": 3,
        "tug": 7,
    }
    assert (shares(model, drawings / "test") == before).all()
    with pytest.raises(shipsight.ShipsightError, match="no photo of tug"):
        shipsight.train(photos, labels=["pilot"] * 10, from_model=model)


def test_photos_that_a_plain_run_described_are_not_described_again_when_added(run, model_path, tmp_path):
    more = draw_set(tmp_path / "more", 2, KINDS[:2], first_seed=700)
    shipsight.train(more, settings=QUICK)
    assert "cached features for 4 of 4" in run("train", more, "--from", model_path, "--out", tmp_path / "model").err


def test_a_named_group_stays_whole_across_runs():
    def taught(seeds, **options):
        photos = [draw(kind, seed) for kind in KINDS[:2] for seed in seeds]
        labels = [kind for kind in KINDS[:2] for _ in seeds]
        return shipsight.train(photos, labels=labels, groups=[f"the {kind}" for kind in labels], **options)

    report = taught([3, 4], from_model=taught([1, 2], settings=QUICK)).report
    assert (report.photos, report.groups, report.estimated_macro_accuracy) == (8, 2, None)


def test_what_cannot_be_added_to_says_why(run, few, model_path, small_path, onnx_path, tmp_path):
    with safe_open(model_path, "pt") as file:
        kept = {key: file.get_tensor(key) for key in file.keys() if not key.startswith("exemplars.")}  # noqa: SIM118
        save_file(kept, tmp_path / "earlier", file.metadata())
    for flags, cause in [
        (["--from", tmp_path / "earlier"], "lacks the labelled features"),
        (["--from", small_path], "default method"),
        (["--from", onnx_path], "original model file"),
        (["--from", model_path, "--quality", "best"], "keeps the model's own"),
        (["--unlabelled", few, "--method", "mobile"], "can't learn from unlabelled"),
        (["--unlabelled", tmp_path / "gone"], "no such file"),
    ]:
        assert run("train", few, "--out", tmp_path / "out", *flags).refused(cause)


def test_footage_that_is_all_labelled_adds_nothing(few):
    model = shipsight.train(iter([few]), settings=QUICK, unlabelled=few)
    assert "Only 0 of 0" in model.report.notes[-1]
