import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import KINDS, quick_settings, without_torch, write

import shipsight
from shipsight.data.drawings import draw
from shipsight.export import export
from shipsight.export.corrections import corrections
from shipsight.export.scene_graph import _expand
from shipsight.inference.classification import Classification
from shipsight.metrics import log_softmax
from shipsight.runtime import quantise
from shipsight.runtime.tracing import to_graph


def test_one_file_gives_the_originals_answers_on_any_shape(small_path, onnx_path):
    assert str(Path(shipsight.__file__).parent).encode() not in onnx_path.read_bytes()
    onnx.checker.check_model(onnx_path)
    session, original = onnxruntime.InferenceSession(onnx_path), shipsight.load(small_path, device="cpu")
    classes, reasons = (json.loads(session.get_modelmeta().custom_metadata_map[key]) for key in ("classes", "reasons"))
    for kind, size in zip(
        [*KINDS, "rock", None], [(320, 200), (150, 300), (380, 100), (300, 200), (8, 8)], strict=True
    ):
        image = draw(kind, 70, size)
        probabilities, unknown, score, box, reason, _ = session.run(None, {"image": np.asarray(image)})
        (expected,) = original.predict(image)
        assert (classes[probabilities.argmax()], unknown) == (expected.label, expected.unknown)
        assert (probabilities.max(), score) == pytest.approx((expected.confidence, expected.unknown_score), abs=0.02)
        assert box == pytest.approx(expected.box, abs=0.5)
        assert expected.unknown_reason == (reasons[reason] if unknown else None)


def test_predict_and_evaluate_need_no_torch(onnx_path, model_path, drawings, tmp_path):
    def run(*arguments):
        return subprocess.run(without_torch(*arguments), capture_output=True, text=True)

    assert json.loads(run("predict", onnx_path, drawings / "test/tug", "--format", "json").stdout)[0]["label"] == "tug"
    result = json.loads(
        run("evaluate", onnx_path, drawings / "train", "--json", "--report", tmp_path / "r.html").stdout
    )
    assert (result["macro_accuracy"], result["trained_on"]) == (1, 30)
    assert run("predict", model_path, drawings).stderr.endswith("a small installation runs only ONNX files\n")


def test_onnx_runtime_starts_no_telemetry(onnx_path, drawings, tmp_path):
    # Its uploader begins by storing an identifier for the machine under the home folder.
    inherited = {key: value for key, value in os.environ.items() if key in ("PATH", "SYSTEMROOT")}
    command = without_torch("predict", onnx_path, drawings / "test/tug")
    subprocess.run(command, env=inherited | {"HOME": str(tmp_path)}, check=True, capture_output=True)
    assert list(tmp_path.rglob("*")) == []


def test_a_recogniser_that_branches_keeps_its_weights_inside_a_scene_graph():
    recogniser = onnx.parser.parse_graph("""
        recogniser (float x, bool doubt) => (float y) <float weight = {3}> {
            y = If(doubt) <then_branch = zoom () => (float z) { z = Mul(x, weight) },
                           else_branch = glance () => (float g) { g = Identity(x) }>
        }""")
    scene = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        scene (float image, bool always) => (float answer) { answer = RECOGNISER(image, always) }""")
    _expand(scene.graph, {"RECOGNISER": recogniser})
    session = onnxruntime.InferenceSession(scene.SerializeToString())
    assert session.run(None, {"image": np.array(2, np.float32), "always": np.array(True)}) == [6]


def test_int8_is_smaller_recalibrated_and_measured(run, model_path, drawings, tmp_path):
    report = run("export", model_path, "--out", tmp_path / "m.onnx", "--int8", "--data", drawings, "--json").json
    assert (report["agreement"], report["macro_accuracy"], report["photos"]) == (1, 1, 12)
    assert report["megabytes"] < 0.75 * model_path.stat().st_size / 1e6
    graph = onnx.load(tmp_path / "m.onnx").graph
    nodes = [*graph.node, *(inner for node in graph.node for arm in node.attribute for inner in arm.g.node)]
    assert sum(node.op_type == "MatMulInteger" for node in nodes) >= 90
    assert onnx.numpy_helper.to_array(next(item for item in graph.initializer if item.name == "drift")) != 0
    assert shipsight.load(tmp_path / "m.onnx").evaluate(drawings).macro_accuracy == 1


def test_convolutions_are_quantised_on_the_users_photos_and_a_loss_is_refused(drawings, tmp_path, monkeypatch):
    model = shipsight.train(
        drawings, method="ca-res", settings=quick_settings("ca-res") | {"frozen_blocks": 5, "epochs": 30}
    )
    traces = {}
    monkeypatch.setattr(
        export, "trace", lambda network, trace=export.trace: traces.get(0) or traces.setdefault(0, trace(network))
    )
    with pytest.raises(shipsight.ShipsightError, match="add --data"):
        model.export(tmp_path / "m.onnx", int8=True)
    report = model.export(tmp_path / "m.onnx", int8=True, data=drawings / "train")
    assert report.megabytes < 15
    assert (report.left_out, report.macro_accuracy, report.agreement) == (30, None, None)
    before = (tmp_path / "m.onnx").read_bytes()
    with monkeypatch.context() as strict:
        strict.setattr(export, "MOST_LOSS", -0.5)
        with pytest.raises(shipsight.ShipsightError, match="lowers macro accuracy"):
            model.export(tmp_path / "m.onnx", int8=True, data=drawings)
    blind = [np.zeros((64, 64, 3), np.uint8)]
    monkeypatch.setattr(
        quantise, "quantised", lambda graph, nodes, _, real=quantise.quantised: real(graph, nodes, blind)
    )
    with pytest.raises(shipsight.ShipsightError, match="export without --int8"):
        model.export(tmp_path / "m.onnx", int8=True, data=drawings / "train")
    assert (tmp_path / "m.onnx").read_bytes() == before


def test_training_photos_cannot_vouch_for_an_export(run, small_path, drawings, tmp_path):
    done = run("export", small_path, "--out", tmp_path / "m.onnx", "--data", drawings / "train")
    assert all(phrase in done.out for phrase in ("Left out 30 photos", "has not been measured"))
    assert "100" not in done.out.replace(str(tmp_path), "")


def test_an_export_that_disagrees_is_not_written(small_path, onnx_path, tmp_path, monkeypatch):
    model = shipsight.load(small_path)
    model.model.network.network.classifier.weight.neg_()
    monkeypatch.setattr(export, "trace", lambda _: None)
    monkeypatch.setattr(export, "finish", lambda *_: onnx_path.read_bytes())
    with pytest.raises(shipsight.ShipsightError, match="disagrees"):
        model.export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_network_that_onnx_cannot_express_is_refused_with_the_reason():
    class Eigenvalues(torch.nn.Module):
        def forward(self, image):
            return torch.linalg.eigvalsh(image[:3, :3, 0].float())

    with pytest.raises(shipsight.ShipsightError, match=r"can't express.*eig"):
        to_graph(Eigenvalues(), torch.zeros(9, 9, 3, dtype=torch.uint8), ["values"], any_size=False)


def test_recalibration_undoes_a_known_distortion():
    logits = np.random.default_rng(0).normal(0, 2, (50, 4))
    original, changed = (
        [Classification(np.exp(log_softmax(row * factor)), drift) for row in logits]
        for factor, drift in [(1, 0), (0.8, 0.3)]
    )
    assert corrections(original, changed) == pytest.approx((1.25, 0.3), abs=1e-3)


def test_refusals(run, onnx_path, detector_path, model_path, drawings, tmp_path):
    (tmp_path / "half.onnx").write_bytes(onnx_path.read_bytes()[:9999])
    assert run("predict", tmp_path / "half.onnx", drawings).refused("truncated")
    assert run("predict", detector_path, drawings).refused("--detector")
    assert run("export", onnx_path, "--out", tmp_path / "again.onnx").refused("original model file")
    assert run("export", model_path, "--out", model_path).refused("won't be replaced")
    assert run("export", model_path, "--out", write(tmp_path / "a.onnx", "mine")).refused("won't be replaced")
