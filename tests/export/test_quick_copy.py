import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from helpers import KINDS, QUICK, blotches, film, harbour, serving, without_torch
from PIL import Image

import shipsight
from shipsight.data.drawings import draw, draw_scene, draw_scenes, draw_set
from shipsight.export import compilation
from shipsight.runtime.onnx_runtime import OnnxRuntime, _providers

PICTURES = [
    *(draw(kind, 60, size) for kind, size in zip(KINDS, [(320, 200), (200, 330), (900, 300)], strict=True)),
    draw("rock", 1),
    blotches(1, (300, 200)),
    draw("tug", 1, (12, 8)),
    Image.new("RGB", (200, 100)),
]


@pytest.fixture(autouse=True)
def default_runtime(monkeypatch):
    monkeypatch.delenv("SHIPSIGHT_RUNTIME")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def eight_bits():
    """Drawings are too alike to get them unasked."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compilation, "_LEAST_DISTANCE", 0)
        yield


def assert_alike(quick, original):
    for new, old in zip(quick.predict(PICTURES), original.predict(PICTURES), strict=True):
        assert (new.unknown, new.unknown_reason) == (old.unknown, old.unknown_reason)
        assert new.unknown_score == pytest.approx(old.unknown_score, rel=0.25, abs=1)
        assert old.unknown or (new.label, new.confidence) == (old.label, pytest.approx(old.confidence, abs=0.05))


@pytest.mark.usefixtures("eight_bits")
def test_the_copy_is_made_once_and_serves_every_verb(
    run, model, model_path, drawings, detector_path, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "cache"))
    path = shutil.copy(model_path, tmp_path / "model")
    first = run("predict", path, drawings / "test", "--format", "json", "--device", "cpu")
    assert "quicker copy" in first.err

    command = without_torch(
        "predict", path, drawings / "test", "--format", "json", "--device", "cpu", allowed=["safetensors"]
    )
    assert json.loads(subprocess.check_output(command)) == first.json
    clip = film(tmp_path / "clip.mp4", [harbour(0.3 + step / 100) for step in range(30)])
    watch = "watch", path, clip, "--out", tmp_path / "seen", "--detector", detector_path, "--events", "--device", "cpu"
    assert b'"appeared"' in subprocess.check_output(without_torch(*watch, allowed=["safetensors"]))
    with serving(path, "--device", "cpu", allowed=["safetensors"]):
        pass

    quick = shipsight.load(path, device="cpu")
    os.truncate(path, 100)
    assert_alike(quick, model)
    assert (quick.embed(PICTURES[:3]) * model.embed(PICTURES[:3])).sum(1).min() > 0.95
    explained = quick.explain(PICTURES[:4])
    assert [item.prediction for item in explained] == list(quick.predict(PICTURES[:4]))
    assert all(item.evidence.max() == 1 for item in explained)
    quick.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_path.read_bytes()

    # Another model of the same layout is not traced again, and keeps nothing of the first's.
    monkeypatch.setattr(compilation, "trace", None)
    more = draw_set(tmp_path / "more", 13, ("rock", "sailing boat"))
    other = shipsight.train([drawings, more], tmp_path / "other", settings=QUICK, unknown_rate=0.02)
    assert other.metadata.calibration.early_exit
    assert_alike(shipsight.load(tmp_path / "other", device="cpu"), other)

    # A damaged entry, or a cache that can't be written, changes no answer.
    monkeypatch.undo()
    monkeypatch.delenv("SHIPSIGHT_RUNTIME")
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "cache"))
    for entry in (tmp_path / "cache/features").iterdir():
        if entry.stat().st_size > 2e7:
            os.truncate(entry, 10**7)
    assert run("predict", model_path, drawings / "test", "--format", "json", "--device", "cpu").json == first.json


def test_a_cache_that_cannot_be_written_costs_only_time(small_path, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(small_path))
    quick = shipsight.load(small_path, device="cpu")
    quick.predict(PICTURES[0])
    assert isinstance(quick.model.runtime._copy(), OnnxRuntime)
    monkeypatch.setenv("SHIPSIGHT_RUNTIME", "torch")
    assert_alike(quick, shipsight.load(small_path, device="cpu"))


def test_photos_that_are_much_alike_get_a_copy_that_adds_no_noise(model, model_path, drawings):
    quick, original = (item.predict(drawings / "test") for item in (shipsight.load(model_path, device="cpu"), model))
    assert np.mean([new.unknown_score - old.unknown_score for new, old in zip(quick, original, strict=True)]) < 0.2


def test_a_misspelt_runtime_is_refused(run, model_path, drawings, monkeypatch):
    monkeypatch.setenv("SHIPSIGHT_RUNTIME", "onxx")
    assert run("predict", model_path, drawings).refused("auto or torch")


def test_an_export_takes_the_gpu_provider_only_where_there_is_one():
    both = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    assert _providers(both, "auto") == [(both[0], {"device_id": 0}), both[1]]
    assert _providers(both, "cuda:1")[0][1] == {"device_id": 1}
    assert _providers(both, "cpu") == _providers(both[1:], "auto") == both[1:]
    with pytest.raises(shipsight.ShipsightError, match="onnxruntime-gpu"):
        _providers(both[1:], "cuda")


@pytest.mark.usefixtures("eight_bits")
def test_the_finders_copy_gives_its_boxes(tmp_path):
    data, size = draw_scenes(tmp_path / "data", 4, KINDS, size=(400, 200)), {"steps": 2, "crop": 64, "side": 128}
    original = shipsight.train(data, tmp_path / "model", settings=QUICK | {"finder": size | {"batch_size": 4}})
    quick, pixels = shipsight.load(tmp_path / "model", device="cpu"), np.array(draw_scene(KINDS, 9, (360, 220))[0])
    (new,), (old,) = (item.model.finder.run([pixels]) for item in (quick, original))
    assert isinstance(quick.model.finder._copy(), OnnxRuntime)
    assert new["scores"][:5] == pytest.approx(old["scores"][:5], abs=0.01)
    assert new["boxes"].shape == old["boxes"].shape
