import shutil

import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import KINDS, QUICK, put, write
from PIL import Image

import shipsight
from shipsight.data.drawings import draw
from shipsight.inference.descriptions import folded


def test_models_on_one_backbone_give_the_same_embedding(model, drawings):
    other = shipsight.train([draw(kind, 7) for kind in KINDS[:2]], labels=["a", "b"], settings=QUICK)
    first, second = (each.embed(drawings / "test") for each in (model, other))
    assert first.shape == (12, 384)
    assert (first * second).sum(1) == pytest.approx(1, abs=1e-4)


def test_the_export_and_the_service_give_the_models_embedding(small_path, onnx_path, drawings):
    photo, exported = drawings / "train/tug/0.jpg", shipsight.load(onnx_path)
    served = TestClient(shipsight.make_app(exported), "http://localhost").post(
        "/embed", files={"file": photo.read_bytes()}
    )
    assert served.json()["embedding"] == exported.embed(photo)[0].tolist()
    assert shipsight.load(small_path).embed(photo)[0] @ served.json()["embedding"] > 0.99


def test_similar_finds_a_mirrored_copy_and_passes_over_the_photo_itself(run, model_path, drawings, tmp_path):
    folder = shutil.copytree(drawings / "test", tmp_path / "seen")
    photo = min((folder / "tug").iterdir())
    copy = put(tmp_path / "more/mirrored.png", Image.open(photo).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    broken = write(folder / "broken.jpg", "")
    for _ in range(2):
        done = run("similar", model_path, photo, "--among", folder, copy.parent, "--top", 3, "--json")
        best, *others, unreadable = done.json
        assert (done.status, best["path"], unreadable["path"]) == (1, str(copy), str(broken))
        assert ["/tug/" in item["path"] and item["path"] != str(photo) for item in others] == [True, True]
    assert run("similar", model_path, broken, "--among", folder).refused("empty file")


def test_folding_keeps_inner_products():
    rows = np.random.default_rng(0).normal(size=(20, 14_352)) + 1
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert folded(rows).shape == (20, 4096)
    assert folded(rows) @ folded(rows).T == pytest.approx(rows @ rows.T, abs=0.07)
