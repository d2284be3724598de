import itertools
import shutil

import numpy as np
import pytest
import torch
from helpers import put
from PIL import Image, ImageOps

import shipsight
from shipsight.data.drawings import draw, draw_set
from shipsight.runtime.devices import set_precision


def test_paths_pil_images_and_arrays_give_one_answer(model, tmp_path):
    image = draw("tug", 50)
    path = put(tmp_path / "a.png", image)
    answers = [model.predict(source)[0] for source in (path, str(path), tmp_path, image, np.asarray(image))]
    assert [answer.path for answer in answers] == [str(path)] * 3 + [None] * 2
    assert {(answer.label, answer.confidence, answer.box) for answer in answers} == {
        ("tug", answers[0].top[0].confidence, answers[0].box)
    }
    assert sum(item.confidence for item in answers[0].top) == pytest.approx(1)


def test_the_box_is_on_the_vessel_in_upright_original_pixels(model, tmp_path):
    scene = draw("tug", 3, (900, 300))
    red, green, _ = np.asarray(scene, int).transpose(2, 0, 1)
    rows, columns = np.nonzero(red - green > 80)
    exif = Image.Exif()
    exif[0x0112] = 6
    path = put(tmp_path / "a.jpg", scene.resize((3600, 1200)).transpose(Image.Transpose.ROTATE_90), exif=exif)
    x0, y0, x1, y1 = (edge / 4 for edge in model.predict(path)[0].box)
    assert x0 < columns.mean() < x1 < x0 + 450
    assert 60 < y0 < rows.mean() < y1 <= 300


def test_answers_stream_from_an_endless_source(model):
    answers = model.stream(itertools.repeat(draw("buoy", 50)))
    assert [answer.label for answer in itertools.islice(answers, 3)] == ["buoy"] * 3


def test_a_batch_of_mixed_shapes_gives_each_pictures_own_answer(model_path):
    network = shipsight.load(model_path, device="cpu").model.network
    set_precision(network.network, torch.float32)
    images = [torch.from_numpy(np.array(draw("tug", 1, size))) for size in [(320, 200), (150, 300), (600, 100)]]
    with torch.no_grad():
        alone = torch.cat([network([image]).logits for image in images])
        torch.testing.assert_close(network(images).logits, alone, atol=1e-2, rtol=0)


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(model, model_path, drawings):
    on_cpu = shipsight.load(model_path, device="cpu").predict(drawings / "test")
    assert model.model.runtime.device.type != "cpu"
    assert [item.label for item in model.predict(drawings / "test")] == [item.label for item in on_cpu]


def test_evaluation_matches_by_name_and_reports_untaught_classes_apart(model, drawings, tmp_path):
    shutil.copytree(drawings / "test/tug", tmp_path / "TUG ")
    shutil.copy(drawings / "test/buoy/100.jpg", tmp_path / "TUG /buoy.jpg")
    shutil.copytree(drawings / "test/frigate", tmp_path / "frigate")
    result = model.evaluate(draw_set(tmp_path, 2, ("aircraft carrier",)))
    assert result.confusion_matrix == [[0, 0, 0], [0, 4, 0], [1, 0, 4]]
    assert (result.accuracy, result.macro_accuracy, result.macro_f1) == pytest.approx((8 / 9, 0.9, (1 + 8 / 9) / 2))
    assert [(item.label, item.photos) for item in result.unseen_classes] == [("aircraft carrier", 2)]
    assert result.trained_on == 0


def test_evaluation_takes_the_test_split_and_whole_sets_that_have_none(model, drawings, tmp_path):
    assert model.evaluate([drawings, draw_set(tmp_path, 2, ("tug",), first_seed=300)]).photos == 12 + 2
    assert model.evaluate(drawings, split="train").trained_on == 30


def test_evaluation_notices_copies_of_training_photos(model, drawings, tmp_path):
    original = Image.open(drawings / "train/tug/0.jpg")
    put(tmp_path / "tug/small.jpg", original.resize((240, 150)))
    put(tmp_path / "tug/mirrored.png", ImageOps.mirror(original))
    put(tmp_path / "tug/new.jpg", draw("buoy", 50))
    result = model.evaluate(tmp_path)
    assert (result.trained_on, result.macro_accuracy_on_new_photos) == (2, 0)
    assert (result.photos, result.macro_accuracy, result.accuracy) == (1, 0, 0)
    assert "Left out 2 photos that the model was trained on" in result.notes[-1]
