import shutil

import numpy as np
import pytest
import torch
from helpers import KINDS, QUICK, as_flags, put, write
from huggingface_hub import constants, hf_hub_download
from PIL import Image, ImageDraw

import shipsight
from shipsight.data.drawings import draw, draw_set
from shipsight.nn.views import ViewEncoders


def train(data, out=None, **options):
    return shipsight.train(data, out, settings=QUICK, **options)


def test_the_report_covers_the_training_split_only(model):
    report = model.report
    assert (report.photos, model.classes) == (30, list(KINDS))
    assert report.interval[0] < 0.95 <= report.estimated_macro_accuracy
    assert "same camera and conditions" in report.basis


def test_a_warm_cache_gives_the_same_model_and_costs_only_new_photos(tmp_path, monkeypatch):
    seen, encode = [], ViewEncoders.forward
    monkeypatch.setattr(ViewEncoders, "forward", lambda self, images: seen.extend(images) or encode(self, images))
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "warm"))
    train(draw_set(tmp_path / "data", 3, KINDS[:2]), device="cpu")
    moved = shutil.move(draw_set(tmp_path / "data", 3, KINDS), tmp_path / "moved")
    train(moved, tmp_path / "warm.safetensors", device="cpu")
    assert len(seen) == 6 + 3
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "cold"))
    train(moved, tmp_path / "cold.safetensors", device="cpu")
    assert len(seen) == 9 + 9
    assert (tmp_path / "warm.safetensors").read_bytes() == (tmp_path / "cold.safetensors").read_bytes()


def test_the_test_split_has_no_effect_on_the_model(drawings, model):
    alone = train(drawings / "train").model.network.state_dict()
    assert all(torch.equal(tensor, alone[key]) for key, tensor in model.model.network.state_dict().items())


def test_shuffled_labels_are_estimated_at_chance_though_every_photo_has_a_copy(drawings, tmp_path):
    paths = sorted(drawings.glob("*/*/*.jpg"))
    labels = np.random.default_rng(0).permutation(len(paths)) % 3
    copies = [shutil.copy(path, tmp_path / f"{number}.jpg") for number, path in enumerate(paths)]
    lines = [f"{path},{label}" for path, label in zip(paths + copies, np.tile(labels, 2), strict=True)]
    report = train(write(tmp_path / "t.csv", "\n".join(lines))).report
    assert report.groups == len(paths)
    assert report.estimated_macro_accuracy < 0.5


def test_validation_photos_are_scored_but_not_learnt(drawings, tmp_path):
    shutil.copytree(drawings / "train", tmp_path / "train")
    shutil.copytree(drawings / "test/tug", tmp_path / "val/buoy")
    report = train(tmp_path).report
    assert (report.photos, report.per_class[0].confused_with) == (30, "tug")
    assert report.per_class[0].accuracy == pytest.approx(10 / 14)


def test_classes_that_differ_only_at_the_ends_of_a_long_picture_are_learnt(tmp_path):
    def hull(label, seed):
        image = draw("container ship", seed, (600, 100))
        pen = ImageDraw.Draw(image)
        for left in (5, 545):
            (pen.ellipse if label == "round" else pen.rectangle)((left, 25, left + 50, 75), "yellow")
        return image

    for label in ("round", "square"):
        for seed in range(6):
            put(tmp_path / label / f"{seed}.png", hull(label, seed + 10 * len(label)))
    truth = ["round", "square"] * 4
    answers = shipsight.train(tmp_path).predict([hull(label, seed) for seed, label in enumerate(truth)])
    assert [answer.label for answer in answers] == truth


def test_imbalance_one_photo_classes_and_mixed_shapes_train(tmp_path):
    draw_set(tmp_path, 40, ("tug",))
    for seed, size in enumerate([(320, 200), (200, 320), (8, 8), (640, 200), (300, 300)]):
        put(tmp_path / f"buoy/{seed}.png", draw("buoy", seed, size))
    draw_set(tmp_path, 1, ("sailing boat",))
    model = train(tmp_path)
    assert [answer.label for answer in model.predict([draw(kind, 99) for kind in model.classes])] == model.classes
    assert [(item.too_few, item.accuracy is None) for item in model.report.per_class] == [
        (True, False),
        (True, True),
        (False, False),
    ]


def test_one_photo_a_class_trains_but_claims_nothing(tmp_path):
    model = train(draw_set(tmp_path, 1, KINDS))
    assert model.report.estimated_macro_accuracy is None
    assert not model.metadata.calibration.calibrated
    assert model.predict(draw("tug", 50))[0].label == "tug"


def test_no_headline_rests_on_a_minority_of_the_classes(run, tmp_path):
    draw_set(draw_set(tmp_path / "data", 5, ("tug",)), 1, ("buoy", "frigate", "rock", "sailing boat"))
    done = run("train", tmp_path / "data", "--out", tmp_path / "m", *as_flags(QUICK))
    report = shipsight.load(tmp_path / "m").report
    assert (report.estimated_macro_accuracy, report.calibrated, report.per_class[-1].accuracy) == (None, False, 1)
    assert "Add to buoy, frigate, rock, sailing boat" in done.out


def test_a_class_that_cannot_be_scored_lowers_the_estimate_and_its_interval(tmp_path):
    report = train(draw_set(draw_set(tmp_path, 8, KINDS), 1, ("rock",))).report
    assert report.estimated_macro_accuracy == pytest.approx((3 + 0.5) / 4)
    assert report.interval[0] < 3 / 4


def test_flat_frames_are_known_once_they_are_taught(tmp_path):
    for level in range(0, 100, 20):
        put(tmp_path / f"lens cap/{level}.png", Image.new("RGB", (320, 200), (level,) * 3))
    (answer,) = train(draw_set(tmp_path, 5, ("tug",))).predict(Image.new("RGB", (320, 200), (30,) * 3))
    assert (answer.label, answer.unknown) == ("lens cap", False)


def test_one_class_is_refused(tmp_path):
    with pytest.raises(shipsight.ShipsightError, match="only one class, 'tug'"):
        train(draw_set(tmp_path, 3, ("tug",)))


def test_with_no_network_it_says_what_to_fetch_and_takes_local_weights(drawings, tmp_path, monkeypatch):
    weights = hf_hub_download("timm/vit_small_patch14_dinov2.lvd142m", "model.safetensors")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(shipsight.ShipsightError, match=r"huggingface.co/timm/vit_small.*--weights"):
        train(drawings)
    assert train(drawings, weights=weights).classes == list(KINDS)
    torch.save({}, tmp_path / "pickled.pt")
    with pytest.raises(shipsight.ShipsightError, match="must be safetensors"):
        train(drawings, weights=tmp_path / "pickled.pt")
