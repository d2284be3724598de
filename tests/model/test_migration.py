import filecmp
import json
import re

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from helpers import QUICK
from PIL import Image
from safetensors.torch import load_file, save_file

import shipsight
from shipsight.data.drawings import draw, draw_set

PHOTOS = [draw("tug", 0), draw("rock", 0), draw("tug", 50).resize((17, 8)), Image.new("RGB", (320, 200))]


# Every tensor outside the encoders, and the start of those inside, as versions 1 and 2 named them.
OLD_NAMES = {
    r"encoders\.locator\.encoder\.": "backbone.",
    r"encoders\.followers\.0\.encoder\.|encoder\.(?=vit)": "tower.",
    r"poolings\.0\.covariance": "pooling",
    r"poolings\.1\.covariance": "tower_pooling",
    r"poolings\.1\.scale": "balance",
    r"(name_prior\.)?head\.names": "names",
    r"name_prior\.weight": "trust",
    r"encoder\.stages": "body",
    r"attention\.linear": "subject",
    r"generic": "gist",
}


def of_version_2(source):
    tensors, metadata = load_file(source), shipsight.load(source).metadata.model_dump(mode="json")
    tensors.pop("network.poolings.0.scale", None)
    del tensors["seen_radii"]
    for new, old in OLD_NAMES.items():
        tensors = {re.sub(rf"^(\w+\.)(?:{new})", rf"\1{old}", name): tensor for name, tensor in tensors.items()}
    return tensors, metadata | {"format_version": 2}


def as_version_1(source, target):
    tensors, metadata = of_version_2(source)
    del tensors["novelty.basis"], metadata["calibration"]["usual_view"]
    gist = tensors["novelty.gist"]
    # The small network's embedding ended where its generic features begin.
    if tensors.pop("network.gist_weight", None) is not None:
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
            (output.logits.max(), calibration.top_score),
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
        output = model.model.network.network([torch.from_numpy(np.array(photo))])
        assert answer.unknown_score == pytest.approx(
            version_1_score(output, tensors, calibration) + blank, rel=0.02, abs=0.05
        )
        probabilities = (output.logits / calibration.temperature).softmax(1)
        assert answer.confidence == pytest.approx(float(probabilities.max()), abs=0.01)
    model.save(tmp_path / "new")
    assert shipsight.load(tmp_path / "new", device="cpu").predict(PHOTOS) == answers


@pytest.mark.parametrize(
    ("kind", "parts"),
    [
        ("fast", "backbone classifier pooling"),
        ("best", "backbone balance classifier names pooling tower tower_pooling trust"),
        ("mobile", "body classifier gist_weight poolings subject"),
        ("names", "names tower"),
    ],
)
def test_a_model_of_version_2_converts_to_the_same_file(tmp_path, kind, parts):
    new, data = tmp_path / "new", draw_set(tmp_path / "data", 2, ("rock", "tug"))
    if kind == "names":
        shipsight.train_from_names("rock,tug", new)
    elif kind == "mobile":
        shipsight.train(data, new, method="mobile", settings={"size": 64})
    else:
        shipsight.train(data, new, quality=kind, settings=QUICK)
    tensors, metadata = of_version_2(new)
    assert {name.split(".")[1] for name in tensors if name.startswith("network.")} == {"mean", "std", *parts.split()}
    save_file(tensors, tmp_path / "old", {"shipsight": json.dumps(metadata)})
    shipsight.load(tmp_path / "old").save(tmp_path / "converted")
    assert filecmp.cmp(tmp_path / "converted", new, shallow=False)


def test_an_export_without_reasons_still_tells_a_blank_picture(onnx_path, tmp_path):
    graph = onnx.load(onnx_path)
    assert [graph.graph.output.pop().name for _ in range(2)] == ["embedding", "reason"]
    onnx.save(graph, tmp_path / "old.onnx")
    old, new = (shipsight.load(path).predict([PHOTOS[0], PHOTOS[3]]) for path in (tmp_path / "old.onnx", onnx_path))
    assert old == new
    assert [answer.unknown_reason for answer in old] == [None, "blank"]
