import numpy as np
import pytest
import torch
from helpers import harbour, put, write

from shipsight.core.progress import Progress
from shipsight.data.drawings import draw
from shipsight.detection.convert import BOAT_LIKE
from shipsight.detection.framing import framed, usual_framing
from shipsight.detection.general import DEFAULT_DETECTOR, GeneralDetector
from shipsight.model.metadata import Framing
from shipsight.runtime.onnx_runtime import OnnxRuntime


def test_a_vessel_is_framed_as_in_training_with_its_neighbour_painted_over():
    pixels = np.full((1000, 2000, 3), 50, np.uint8)
    pixels[500:540, 1000:1100], pixels[500:540, 1110:1200] = 200, 255
    boxes = np.array([[1000, 500, 1100, 540], [1110, 500, 1200, 540]]) / (2000, 1000, 2000, 1000)
    window = framed(pixels, boxes, 0, Framing(aspect=4, fill=(0.25, 0.5)))
    assert window.shape == (160, 640, 3)
    assert np.argwhere(window[..., 0] > 50)[[0, -1]].tolist() == [[60, 270], [99, 369]]
    assert pixels.max() == 255


def test_a_photo_that_is_framed_as_usual_keeps_its_scale():
    framing = usual_framing([3, 3, 1], np.array([[0.4, 0.4, 0.6, 0.6], [0.2, 0.3, 0.7, 0.6]]))
    assert framed(np.zeros((100, 300, 3), np.uint8), np.array([[0.35, 0.4, 0.65, 0.6]]), 0, framing).shape == (
        100,
        300,
        3,
    )


def test_predict_names_every_vessel_and_says_what_it_cannot_find(run, onnx_path, detector_path, tmp_path):
    photos = put(tmp_path / "two.png", harbour(0.12, 0.62)), put(tmp_path / "none.png", harbour())
    done = run("predict", onnx_path, *photos, "--detector", detector_path, "--format", "json")
    two, none = done.json
    assert [round((item["box"][0] + item["box"][2]) / 960, 1) for item in two["vessels"]] == [0.6, 0.1]
    assert (two["box"], none["vessels"], none["box"]) == (two["vessels"][0]["box"], [], None)
    assert (none["label"], none["top"], none["unknown_reason"]) == (None, [], "no_vessel")
    assert "can't find buoy." in done.err
    assert len(run("predict", onnx_path, *photos, "--detector", detector_path, "--format", "csv").out.splitlines()) == 4
    assert "no vessel found" in run("predict", onnx_path, *photos, "--detector", detector_path).out


def test_the_default_detector_gives_transformers_own_boxes_in_any_shape_of_picture(run, tmp_path):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    assert run("detector", "--out", tmp_path / "d.onnx").status == 0
    detector = GeneralDetector(tmp_path / "d.onnx", Progress())
    model, processor = (
        kind.from_pretrained(DEFAULT_DETECTOR) for kind in (AutoModelForObjectDetection, AutoImageProcessor)
    )
    assert (detector.finds, detector.min_score) == (["boat"], 0.85)
    assert len(detector.as_onnx()) < 0.6 * 4 * model.num_parameters()
    for size in [(800, 450), (1200, 300)]:
        image = draw("container ship", 3, size)
        expected = model(**processor(image, do_resize=False, return_tensors="pt"))
        score, query = (
            expected.logits[0].softmax(1)[:, [model.config.label2id[name] for name in BOAT_LIKE]].sum(1).max(0)
        )
        (found,) = OnnxRuntime(detector.as_onnx()).run([np.asarray(image)])
        box = found["boxes"][found["scores"].argmax()]
        # DETR gives a drawing under 1%, and 8 bits keep only the order of magnitude of so faint a score.
        assert np.log10(found["scores"].max()) == pytest.approx(score.log10().item(), abs=1)
        assert found["scores"].argmax() == query
        assert box[2:] - box[:2] == pytest.approx(expected.pred_boxes[0, query, 2:].tolist(), abs=0.02)
        assert (box[:2] + box[2:]) / 2 == pytest.approx(expected.pred_boxes[0, query, :2].tolist(), abs=0.02)


def test_a_d_fine_folder_converts_to_the_same_boxes_even_where_the_cache_is_unwritable(tmp_path, monkeypatch):
    from transformers import DFineConfig, DFineForObjectDetection, RTDetrImageProcessor

    torch.manual_seed(0)
    config = DFineConfig(decoder_layers=2, num_queries=10, id2label={0: "ship", 1: "buoy"})
    model = DFineForObjectDetection(config).train()
    model(torch.rand(2, 3, 128, 128))
    model.eval().save_pretrained(tmp_path)
    RTDetrImageProcessor(size={"height": 128, "width": 128}).save_pretrained(tmp_path)
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "config.json"))
    detector, pixels = GeneralDetector(tmp_path, Progress()), np.array(draw("tug", 0, (128, 128)))
    expected = model(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255).logits.sigmoid().max().item()
    assert OnnxRuntime(detector.as_onnx()).run([pixels])[0]["scores"].max() == pytest.approx(expected, abs=1e-3)
    assert detector.blind_spots(["Green buoy", "rock", "sea tug"]).count("can't find rock.")


def test_a_file_that_is_no_detector_is_refused(run, onnx_path, drawings, tmp_path):
    for source, cause in [
        (onnx_path, "not a detector"),
        (write(tmp_path / "a.pt", "x"), "not an ONNX"),
        ("b.onnx", "no such"),
    ]:
        done = run("predict", onnx_path, drawings, "--detector", source)
        assert done.refused(cause)
