import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import COLOURS, peak_is_on, planted, put, quick_settings, write

import shipsight
from shipsight.data.drawings import draw
from shipsight.runtime.base import Runtime
from shipsight.runtime.batching import Batcher


def test_occlusion_finds_the_only_place_that_matters(model):
    class RedCounter(Runtime):
        batcher = Batcher()

        def run(self, pictures):
            reds = [(item[..., 0] > 200).mean() for item in pictures]
            return [{"probabilities": np.array([0.01 + red, 0.01, 0.01]), "unknown_score": 0} for red in reds]

    pixels = np.zeros((120, 140, 3), np.uint8)
    pixels[22:38, 102:118, 0] = 255
    evidence = shipsight.Recognizer(replace(model.model, runtime=RedCounter())).explain(pixels)[0].evidence
    assert evidence.shape == (6, 7)
    assert evidence[1, 5] == pytest.approx(1)
    assert not evidence[3:].any()


def test_the_peak_follows_the_patch_and_not_the_vessel(tmp_path):
    for colour in COLOURS:
        for seed in range(5):
            put(tmp_path / colour / f"{seed}.png", planted(colour, seed)[0])
    images, boxes = zip(*(planted(colour, seed) for colour in COLOURS for seed in (30, 31)), strict=True)
    explained = shipsight.train(tmp_path).explain(images)
    assert all(map(peak_is_on, explained, boxes, strict=True))


def test_the_page_shows_maps_and_the_nearest_training_photos(run, model_path, drawings, tmp_path, browser):
    photo = shutil.copy(drawings / "train/tug/4.jpg", tmp_path / "<b>x.jpg")
    done = run(
        "explain", model_path, photo, write(tmp_path / "bad.jpg", ""), "--out", tmp_path / "why", "--data", drawings
    )
    assert done.status == 1
    browser.open(tmp_path / "why/index.html")
    assert browser.pictures() == 2 + 1 + 4  # A glance is enough for it, so there is one map of attention.
    assert browser.text(".similar figcaption") == f"tug, cosine 1.00 · {drawings / 'train/tug/4.jpg'}"
    assert all(phrase in browser.text() for phrase in ("<b>x.jpg", "Evidence for tug", "empty file"))
    assert browser.fits()


def test_gated_methods_show_their_channel_and_spatial_attention(drawings, tmp_path, browser):
    model = shipsight.train(drawings, method="multi-attention", settings=quick_settings("ca-res") | {"epochs": 1})
    (made,) = model.explain(draw("tug", 50), data=drawings, out=tmp_path)
    assert [len(weights) for weights in made.channel_weights.values()] == [256, 512]
    assert made.attention["Spatial attention, 256 channels"].shape == (6, 8)
    assert made.similar[0].label == "tug"
    browser.open(tmp_path / "index.html")
    assert len(browser.all("svg polyline")) == 2


def test_a_second_run_neither_explains_nor_keeps_the_firsts_pictures(run, small_path, tmp_path):
    first, command = put(tmp_path / "a.jpg"), ["explain", small_path, tmp_path, "--out", tmp_path / "why"]
    put(tmp_path / "b.jpg")
    run(*command)
    first.unlink()
    put(tmp_path / "why/mine.png")
    assert run(*command).status == 0
    assert sorted(path.name for path in tmp_path.glob("why/*.png")) == ["001-b.png", "mine.png"]


def test_an_export_says_that_it_keeps_no_similar_photos(run, onnx_path, drawings, tmp_path):
    done = run("explain", onnx_path, drawings / "test/tug/100.jpg", "--out", tmp_path, "--data", drawings)
    assert "explain with the model file" in done.err


def test_a_folder_with_other_files_is_refused(run, model_path, drawings, tmp_path):
    write(tmp_path / "index.html", "mine")
    assert run("explain", model_path, drawings, "--out", tmp_path).refused("did not write")
