import numpy as np
import pytest
import torch
from helpers import QUICK, as_flags, put, write
from PIL import Image

import shipsight
from shipsight.data.drawings import draw
from shipsight.fitting.siglip import in_timm_layout
from shipsight.nn.encoders.siglip import SiglipEncoder, build_siglip
from shipsight.runtime.devices import set_precision

NAMED = ("rock", "sailing boat", "buoy")


def test_the_tower_in_timms_layout_gives_transformers_own_embedding():
    from transformers import SiglipVisionConfig, SiglipVisionModel

    torch.manual_seed(0)
    theirs, ours = SiglipVisionModel(SiglipVisionConfig(num_hidden_layers=2)).eval(), build_siglip().eval()
    ours.blocks = ours.blocks[:2]
    tower = SiglipEncoder(ours, (2,))
    set_precision(tower, torch.float32)
    stored = in_timm_layout({key.removeprefix("vision_model."): value for key, value in theirs.state_dict().items()})
    ours.load_state_dict({key: stored[key] for key in ours.state_dict()})
    picture = 255 * torch.rand(3, 224, 224)
    with torch.no_grad():
        expected = theirs(pixel_values=picture[None] / 127.5 - 1).pooler_output
        torch.testing.assert_close(
            tower([picture], torch.tensor([[0.0, 0, 1, 1]])).summary, expected / expected.norm(), atol=1e-4, rtol=0
        )


def test_names_alone_make_a_model_that_says_it_is_uncalibrated(run, tmp_path, monkeypatch):
    monkeypatch.delenv("SHIPSIGHT_RUNTIME")
    trained = run("train", "--names", "rock, sailing boat,buoy,Rock,", "--out", tmp_path / "m", "--json").json
    assert (trained["estimated_macro_accuracy"], trained["calibrated"], len(trained["per_class"])) == (None, False, 3)
    for kind in NAMED:
        put(tmp_path / "new" / kind / "a.png", draw(kind, 3))
    model = shipsight.load(tmp_path / "m")
    *answers, blank = model.predict([tmp_path / "new", Image.new("RGB", (99, 99))])
    assert [(item.label.lower(), item.calibrated) for item in answers] == [(kind, False) for kind in sorted(NAMED)]
    assert blank.unknown
    assert model.model.runtime.original() is model.model.runtime  # SigLIP gets no 8-bit copy.
    assert "~" in run("predict", tmp_path / "m", tmp_path / "new/rock").out
    assert model.export(tmp_path / "m.onnx").agreement == 1
    assert not shipsight.load(tmp_path / "m.onnx").predict(draw("rock", 3))[0].calibrated


def test_best_trusts_names_only_where_they_help_and_stays_honest(run, tmp_path):
    paths = [put(tmp_path / f"{kind}-{seed}.png", draw(kind, seed)) for kind in NAMED for seed in range(3)]

    def trained(labels):
        table = write(
            tmp_path / "t.csv", "\n".join(f"{path},{label}" for path, label in zip(paths, labels, strict=True))
        )
        report = run("train", table, "--quality", "best", "--out", tmp_path / "m", "--json", *as_flags(QUICK)).json
        return report["estimated_macro_accuracy"], shipsight.load(tmp_path / "m")

    estimate, model = trained(np.tile(NAMED, 3))
    assert estimate < 0.5
    estimate, model = trained(np.roll(np.repeat(NAMED, 3), 3))
    assert (estimate, model.model.network.network.name_prior.weight) == (1, 0)
    estimate, model = trained(np.repeat(NAMED, 3))
    assert estimate == 1
    assert model.model.network.network.name_prior.weight > 0
    (explained,) = model.explain(draw("buoy", 9))
    assert (explained.prediction.label, explained.evidence.max()) == ("buoy", 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--names", "tug"], "from 2 to"),
        (["--names", "tug,ferry", "photos"], "takes no photos"),
        (["--names", "tug,ferry", "--weights", "."], "lacks model.safetensors"),
        (["photos", "--method", "bcnn", "--quality", "best"], "no setting 'quality'"),
        ([], "no data given"),
    ],
)
def test_refusals(run, tmp_path, arguments, cause):
    assert run("train", "--out", tmp_path / "m", *arguments).refused(cause)


def test_best_learns_more_classes_and_from_unlabelled_photos(tmp_path):
    def photos(kinds, seeds):
        return [draw(kind, seed) for kind in kinds for seed in seeds], [kind for kind in kinds for _ in seeds]

    images, labels = photos(NAMED[:2], range(3))
    first = shipsight.train(images, labels=labels, quality="best", settings=QUICK)
    for number, image in enumerate(photos(NAMED, range(10, 14))[0]):
        put(tmp_path / f"{number}.png", image)
    images, labels = photos(NAMED[2:], range(3))
    model = shipsight.train(images, labels=labels, from_model=first, unlabelled=tmp_path)
    assert "of 12 unlabelled photos" in " ".join(model.report.notes)
    assert [item.label for item in model.predict(photos(NAMED, [30])[0])] == list(NAMED)
