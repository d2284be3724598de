import json

import pytest
from helpers import COLOURS, KINDS, as_flags, peak_is_on, planted, planted_set, quick_settings
from PIL import Image

import shipsight
from shipsight.data.drawings import draw_set
from shipsight.methods import METHODS, method_named


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    return planted_set(tmp_path_factory.mktemp("patches"))


@pytest.fixture(autouse=True)
def few_photos_for_framing(monkeypatch):
    """Where a method has no map of its own, each costs 30 predictions."""
    monkeypatch.setattr("shipsight.training.run._FRAMING_PHOTOS", 1)


@pytest.fixture(autouse=True)
def one_validation_a_stage(monkeypatch):
    monkeypatch.setattr("shipsight.fitting.gradient.loop._MEASUREMENTS_PER_STAGE", 1)
    monkeypatch.setattr("shipsight.fitting.gradient.eta._TRIAL_PHOTOS_ON_CPU", 2)


@pytest.mark.parametrize("method", [method.name for method in METHODS])
def test_each_method_goes_through_every_command(run, patches, tmp_path, method):
    model, exported, tests = tmp_path / "model.safetensors", tmp_path / "model.onnx", patches / "images/test"
    settings = quick_settings(method)
    # In a small picture every cell of VGG sees the patch, so none stands out. Each branch gets a larger one once.
    too_small_to_point = method in ("inception-bcnn", "bcnn-ii", "inception")
    if method in ("bcnn", "bcnn-i"):
        settings["size"] = "192x128"
    trained = run("train", patches, "--out", model, "--method", method, "--json", *as_flags(settings))
    assert trained.status == 0
    assert trained.json["estimated_macro_accuracy"] > 0.6
    assert not list(tmp_path.glob("*.checkpoint"))

    result = run("evaluate", model, patches, "--json").json
    assert result["macro_accuracy"] > 0.6
    assert (result["photos"], result["trained_on"]) == (12, 0)

    Image.new("RGB", (320, 200)).save(tmp_path / "black.png")
    *known, black = run("predict", model, tests, tmp_path / "black.png", "--format", "json").json
    assert sum(item["label"] in item["path"] for item in known) == round(12 * result["accuracy"])
    assert {item["label"] for item in known[0]["top"]} == set(COLOURS)
    assert black["unknown"]

    assert run("explain", model, tests / "red/10.png", "--out", tmp_path / "why").status == 0
    assert sorted(path.suffix for path in (tmp_path / "why").glob("[!.]*")) == [".html", ".png"]
    images, boxes = zip(*(planted(colour, seed) for colour in COLOURS[1:] for seed in (20, 21)), strict=True)
    explained = shipsight.load(model).explain(images)
    assert too_small_to_point or sum(map(peak_is_on, explained, boxes, strict=True)) >= 3

    before = set(tmp_path.iterdir())
    assert run("export", model, "--out", exported).status == 0
    assert set(tmp_path.iterdir()) - before == {exported}
    *again, black = run("predict", exported, tests, tmp_path / "black.png", "--format", "json").json
    assert black["unknown"]
    for first, second in zip(known, again, strict=True):
        assert first["label"] == second["label"] or first["confidence"] < 0.6
        if method in ("ra-cnn", "tasn"):
            assert first["confidence"] == pytest.approx(second["confidence"], abs=1e-4)
        assert (first["box"] is None) == (second["box"] is None)


def test_methods_are_listed_with_their_settings(run):
    listed = {item["name"]: item["settings"] for item in run("methods", "--json").json}
    assert (listed["multi-attention"]["frozen_blocks"], listed["inception-bcnn"]["loss"]) == (3, "am-softmax")
    assert all(name in run("methods").out for name in listed)


@pytest.mark.parametrize("loss", ["softmax", "n-pair", "am-softmax", "cosface", "arcface", "a-softmax"])
def test_each_loss_trains_a_head_that_reloads_to_the_same_answers(drawings, tmp_path, loss):
    settings = quick_settings("ca-res") | {"loss": loss, "frozen_blocks": 5, "epochs": 20}
    model = shipsight.train(drawings, tmp_path / "m", method="ca-res", settings=settings)
    assert model.evaluate(drawings).macro_accuracy > 0.8
    assert shipsight.load(tmp_path / "m").predict(drawings / "test") == model.predict(drawings / "test")


def test_finetune_takes_a_transformer_at_a_size_that_follows_the_photos(tmp_path):
    settings = {"backbone": "vit_small_patch14_dinov2.lvd142m", "steps": 1, "batch_size": 2}
    shipsight.train(draw_set(tmp_path / "few", 2, KINDS), tmp_path / "m", method="finetune", settings=settings)
    stored = shipsight.load(tmp_path / "m").metadata.settings
    assert (stored["size"], stored["learning_rate"]) == ([280, 182], pytest.approx(5e-5))


def test_a_pretrained_inception_branch_replaces_imitation(run, drawings, tmp_path):
    branch, model = tmp_path / "branch", tmp_path / "model"
    flags = ["--size", "64x48", "--set", "steps=2", "--set", "batch_size=4", "--set", "views=1"]
    assert run("pretrain", drawings, "--out", branch, *flags, "--set", "imitation_epochs=1").status == 0
    flags += ["--set", "steps=0", "--set", "classifier_epochs=1", "--set", f"inception_weights={branch}"]
    assert run("train", drawings, "--out", model, "--method", "bcnn-i", *flags).status == 0

    log = (tmp_path / "model.metrics.jsonl").read_text().splitlines()
    assert {json.loads(line)["stage"] for line in log} == {"Training the classifier"}
    source = shipsight.load(branch).model.network.network.body.state_dict()
    branch.unlink()
    loaded = shipsight.load(model)
    assert all(tensor.equal(source[key]) for key, tensor in loaded.model.network.network.body.state_dict().items())
    assert loaded.metadata.settings["inception_weights"] == "branch"


def test_flags_win_over_the_file_and_the_file_over_the_preset(run, drawings, tmp_path):
    (tmp_path / "c.toml").write_text('backbone = "resnet18.a1_in1k"\nsize = [96, 64]\nsteps = 1\nbatch_size = 4\n')
    flags = ["--preset", "paper", "--config", tmp_path / "c.toml", "--size", "64x32", "--loss", "arcface"]
    done = run("train", drawings, "--out", tmp_path / "m", "--method", "sa-res", *flags)
    stored = shipsight.load(tmp_path / "m").metadata.settings
    assert [stored[key] for key in ("size", "steps", "optimizer", "loss")] == [[64, 32], 1, "sgd", "arcface"]
    assert "Expect about" in done.err


def test_the_presets_are_the_published_recipes():
    first, second = (
        method_named(name).configure({"preset": "paper"}) for name in ("multi-attention", "inception-bcnn")
    )
    assert (first.backbone[:8], first.batch_size, first.steps, first.learning_rate) == ("resnet50", 16, 40_000, 1e-2)
    assert (second.backbone[:5], second.size, second.batch_size * second.accumulate) == ("vgg16", (448, 448), 256)
    assert (second.classifier_learning_rate, second.learning_rate) == (1e-2, 1e-3)
    assert method_named("multi-attention").configure({"preset": "paper", "epochs": 3}).steps is None


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [
        ("multi-attention", {"frozen_block": 2}, "did you mean 'frozen_blocks'"),
        ("multi-attention", {"pretrained": False, "frozen_blocks": 2}, "can't be frozen"),
        ("multi-attention", {"backbone": "vgg16.tv_in1k"}, "need a ResNet"),
        ("ca-res", {"attention": "spatial"}, "should be 'channel'"),
        ("bcnn", {"margin": 0.3}, "no effect on the softmax loss"),
        ("bcnn", {"backbone": "resnet18.a1_in1k"}, "need a VGG"),
        ("bcnn", {"pretrained": False}, "nothing to freeze"),
        ("finetune", {"size": "big"}, "size"),
        ("finetune", {"epochs": 1, "steps": 1}, "not both"),
        ("finetune", {"backbone": "resnet18.nonsense"}, "not a timm model"),
    ],
)
def test_settings_that_cannot_work_are_refused(drawings, method, settings, cause):
    with pytest.raises(shipsight.ShipsightError, match=cause):
        shipsight.train(drawings, method=method, settings=settings)
