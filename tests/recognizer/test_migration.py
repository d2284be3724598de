import json

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file

import shipsight
from shipsight.data.drawings import draw

PHOTOS = [draw("tug", 0), draw("rock", 0), draw("tug", 50).resize((17, 8)), Image.new("RGB", (320, 200))]


def as_version_1(source, target):
    tensors, metadata = load_file(source), shipsight.load(source).metadata.model_dump(mode="json")
    del tensors["novelty.basis"], metadata["calibration"]["usual_view"]
    gist = tensors["novelty.gist"]
    if (
        tensors.pop("network.gist_weight", None) is not None
    ):  # The small network's embedding ended where its gist begins.
        tensors["novelty.centre"] = tensors["novelty.centre"][: gist[0]].clone()
        tensors["novelty.memory"] = F.normalize(tensors["novelty.memory"][:, : gist[0]])
        gist = torch.arange(gist[0])
    tensors["novelty.gist"] = torch.zeros(len(tensors["novelty.centre"]), dtype=bool).index_fill(0, gist, True)
    save_file(tensors, target, {"shipsight": json.dumps(metadata | {"format_version": 1})})
    return tensors


def version_1_score(output, tensors, calibration):
    centred = output.embedding[0, : len(tensors["novelty.centre"])] - tensors["novelty.centre"]
    similarity = tensors["novelty.memory"] @ F.normalize(centred, dim=0) + 1
    variance, top, distance = (
        float((value - scale.mean) / scale.spread)
        for value, scale in [
            (2 - similarity @ tensors["novelty.inverse"] @ similarity, calibration.variance),
            (output.scores.max(), calibration.top_score),
            (centred[tensors["novelty.gist"]].norm(), calibration.distance),
        ]
    )
    return variance - top + 3 * max(distance - 3, 0)


@pytest.mark.parametrize("file", ["model_path", "small_path"])
def test_a_model_of_version_1_answers_by_its_own_rules_and_saves_again(request, tmp_path, file):
    tensors = as_version_1(request.getfixturevalue(file), tmp_path / "old")
    model = shipsight.load(tmp_path / "old", device="cpu")
    answers, calibration = model.predict(PHOTOS), model.metadata.calibration
    for photo, answer, blank in zip(PHOTOS, answers, [0, 0, 0, 100], strict=True):
        output = model.model.network([torch.from_numpy(np.array(photo))])
        assert answer.unknown_score == pytest.approx(
            version_1_score(output, tensors, calibration) + blank, rel=0.02, abs=0.05
        )
        probabilities = (output.scores / calibration.temperature).softmax(1)
        assert answer.confidence == pytest.approx(float(probabilities.max()), abs=0.01)
    model.save(tmp_path / "new")
    assert shipsight.load(tmp_path / "new", device="cpu").predict(PHOTOS) == answers


def test_an_export_without_reasons_still_tells_a_blank_picture(onnx_path, tmp_path):
    graph = onnx.load(onnx_path)
    assert graph.graph.output.pop().name == "reason"
    onnx.save(graph, tmp_path / "old.onnx")
    old, new = (shipsight.load(path).predict([PHOTOS[0], PHOTOS[3]]) for path in (tmp_path / "old.onnx", onnx_path))
    assert old == new
    assert [answer.unknown_reason for answer in old] == [None, "blank"]
