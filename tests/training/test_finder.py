import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from fastapi.testclient import TestClient
from helpers import KINDS, QUICK, as_flags, film, put, rows_of, without_torch, write
from PIL import Image

import shipsight
from shipsight.core.boxes import as_boxes, overlaps
from shipsight.core.images import Crop
from shipsight.data.drawings import draw, draw_scene, draw_scenes
from shipsight.data.sources import read_sources
from shipsight.detection.detector import Detections, Detector
from shipsight.inference.scenes import Search

SIZE = (400, 200)
FINDER = {"steps": 150, "crop": 64, "batch_size": 16, "side": 240}


def names_in(scene, truth):
    """The label that each true box was found under."""
    fits = overlaps(as_boxes(item.box for item in truth)[:, None], as_boxes(item["box"] for item in scene["vessels"]))
    return [scene["vessels"][row.argmax()]["label"] if row.max(initial=0) > 0.5 else None for row in fits]


def test_a_finder_works_through_every_command(run, browser, tmp_path):
    data, model = draw_scenes(tmp_path / "data", 14, KINDS, size=SIZE), tmp_path / "model"
    new = draw_scenes(tmp_path / "new", 6, KINDS, 100, SIZE)
    put(data / "images/empty.jpg", draw(None, 0, SIZE))
    report = shipsight.train(data, model, settings=QUICK | {"finder": FINDER}).report
    assert (report.finding.photos, report.finding.recall.found > 0.6) == (3, True)
    image, truth = draw_scene(KINDS, 200, SIZE)
    photo, sea = put(tmp_path / "in/a/boats.png", image), put(tmp_path / "in/b/boats.png", draw(None, 5, SIZE))

    scene = check_predict(run, model, photo, sea, truth, tmp_path)
    check_evaluate(run, browser, model, data, new, tmp_path)
    check_service(model, photo, sea, scene)
    check_small_export(run, model, data, image, truth, tmp_path)


def check_predict(run, model, photo, sea, truth, folder):
    outputs = [part for name in ("draw", "yolo", "coco") for part in (f"--{name}", folder / name)]
    scene, empty = run("predict", model, folder / "in", "--detect", "--format", "json", *outputs).json
    assert (names_in(scene, truth), len(scene["vessels"])) == ([item.label for item in truth], 3)
    assert (empty["vessels"], empty["label"]) == ([], None)
    assert sorted(path.name for path in folder.glob("draw/*.jpg")) == ["boats-2.jpg", "boats.jpg"]
    for form in ("yolo", "coco"):
        first, second = sorted(read_sources(folder / form).images, key=lambda image: -len(image.objects))
        assert ([item.label for item in first.objects], second.objects) == ([v["label"] for v in scene["vessels"]], ())
        expected = as_boxes(item["box"] for item in scene["vessels"])
        assert as_boxes(item.box for item in first.objects) == pytest.approx(expected, abs=0.02)
    assert run("predict", model, photo, "--yolo", folder / "yolo").refused("may hold corrected boxes")

    rows = list(csv.DictReader(io.StringIO(run("predict", model, photo, sea, "--detect", "--format", "csv").out)))
    assert [(bool(row["label"]), float(row["detection_score"]) > 0) for row in rows] == [(1, 1)] * 3 + [(0, 0)]
    (left,) = run("predict", model, photo, "--region", "0,0,0.36,1", "--format", "json").json
    assert names_in(left, truth) == [truth[0].label, None, None]
    assert run("predict", model, photo, "--min-score", 0.99, "--format", "json").json[0]["vessels"] == []
    assert run("predict", model, photo, "--min-score", 40).refused("from 0 to 1")
    assert run("predict", model, photo, "--region", "0,0,640,480").refused("fractions")
    return scene


def check_evaluate(run, browser, model, data, new, folder):
    lines = (new / "labels/100.txt").read_text().splitlines()
    write(new / "labels/100.txt", "\n".join([*lines[1:], "0 0.5 0.1 0.1 0.1"]))  # one false alarm and one miss
    for name in ("images/0.jpg", "labels/0.txt"):
        shutil.copy(data / name, new / name)
    result = run("evaluate", model, new, "--detect", "--json", "--report", folder / "page.html").json
    assert (result["photos"], result["left_out"], result["recall"]["targets"]) == (6, 1, 18)
    assert 0.7 < result["map50"] < 1
    assert result["map50_95"] < result["map50"]
    assert 0.7 < result["ap50"] < 1
    browser.open(folder / "page.html")
    assert browser.pictures("#misses") == round(18 * (1 - result["recall"]["found"])) > 0
    assert browser.pictures("#false-alarms") == round(6 * result["false_alarms_a_photo"]) > 0
    assert browser.fits()
    assert "was handed each box" in run("evaluate", model, new).out


def check_service(model, photo, sea, scene):
    client = TestClient(shipsight.make_app(shipsight.load(model)), "http://localhost")
    files = [
        ("file", (name, content)) for name, content in [("a", photo.read_bytes()), ("b", sea.read_bytes()), ("c", b"")]
    ]
    first, second, third = client.post("/predict?detect=true&explain=true", files=files).json()
    assert [item["box"] for item in first["vessels"]] == [item["box"] for item in scene["vessels"]]
    assert (first["photo"][:10], second["vessels"], third) == ("data:image", [], {"path": "c", "error": "empty file"})
    assert "vessels" not in client.post("/predict", files=files[:1]).json()
    assert client.post("/predict?region=1,2", files=files[:1]).status_code == 422


def check_small_export(run, model, data, image, truth, folder):
    small, exported, photo = folder / "small", folder / "small.onnx", folder / "in/a/boats.png"
    assert run("distill", model, data, "--out", small, "--size", "128x96").status == 0
    assert run("export", small, "--out", exported).status == 0
    (original,) = run("predict", small, photo, "--detect", "--format", "json").json
    (scene,) = json.loads(
        subprocess.check_output(without_torch("predict", exported, photo, "--detect", "--format", "json"))
    )
    assert names_in(scene, truth) == names_in(original, truth) == [item.label for item in truth]

    session = onnxruntime.InferenceSession(exported)
    wanted, given = ["boxes", "labels", "detection_scores"], {"image": np.asarray(image), "task": np.array(2)}
    boxes, labels, scores = session.run(wanted, given)
    surest_first = sorted(original["vessels"], key=lambda item: -item["detection_score"])
    order = np.argsort(-scores)
    assert [KINDS[label] for label in labels[order]] == [item["label"] for item in surest_first]
    assert boxes[order] == pytest.approx(as_boxes(item["box"] for item in surest_first), abs=0.5)
    assert session.run(["boxes"], given | {"image": np.asarray(draw(None, 5, SIZE))})[0].shape == (0, 4)
    (whole,) = session.run(["probabilities"], {"image": given["image"]})
    assert whole.max() == pytest.approx(shipsight.load(small).predict(image)[0].confidence, abs=0.01)

    video = film(folder / "a.mp4", [image] * 20)
    assert run("watch", exported, video, "--out", folder / "seen").status == 0
    assert sorted(row["label"] for row in rows_of(folder / "seen/tracks.csv")) == list(KINDS)


def test_a_speck_is_found_and_not_guessed_at(model):
    class Two(Detector):
        min_score, blind_spots = 0.5, None

        def detect(self, pixels):
            return Detections(np.array([[0.2, 0.3, 0.8, 0.9], [0.9, 0.5, 0.92, 0.52]]), np.array([0.9, 0.8]))

    ((_, scene),) = Search(model.model, Two()).over([Crop(draw("tug", 300))])
    assert [(item.label, item.unknown_reason, item.detection_score) for item in scene.vessels][1] == (
        None,
        "too_small",
        0.8,
    )
    assert (scene.label, scene.vessels[1].top) == ("tug", [])


def test_two_processes_teach_one_finder(tmp_path):
    data = draw_scenes(tmp_path / "data", 3, KINDS[:2], size=(240, 120))
    settings = {"size": "64x64", "finder.steps": 4, "finder.crop": 64, "finder.batch_size": 8, "finder.side": 128}
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "shipsight", "train", data]
    arguments = ["--method", "mobile", "--device", "cpu", *as_flags(settings), "--out", tmp_path / "m"]
    done = subprocess.run([*launch, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("Saved")) == (0, 1), done.stderr
    assert shipsight.load(tmp_path / "m").predict(Image.new("RGB", (1, 1)), detect=True)[0].vessels == []
