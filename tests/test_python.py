from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import QUICK, write
from PIL import Image
from sklearn.model_selection import cross_val_score

import shipsight


@pytest.fixture(scope="module")
def frame(drawings):
    paths = sorted(drawings.glob("*/*/*.jpg"))
    columns = {
        "file": paths,
        "class": [path.parent.name for path in paths],
        "split": [path.parts[-3] for path in paths],
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


def test_a_dataframe_is_the_folder_that_it_lists(model, frame, drawings, monkeypatch):
    monkeypatch.chdir(drawings)
    relative = frame.assign(file=[str(path.relative_to(drawings)) for path in frame.file])
    trained = shipsight.train(relative, settings=QUICK)
    assert trained.metadata.calibration == model.metadata.calibration
    assert trained.evaluate(frame).confusion_matrix == model.evaluate(drawings).confusion_matrix
    with pytest.raises(shipsight.ShipsightError, match=r"^the data"):
        shipsight.train(frame[["split"]])


def test_pictures_in_memory_are_trained_on_and_scored(frame):
    train, test = (frame[frame.split == name] for name in ("train", "test"))
    numbers = {"buoy": 0.0, "frigate": 1.0, "tug": 2.0}
    labels = train["class"].map(numbers).where(np.arange(30) > 0)
    model = shipsight.train(list(map(Image.open, train.file)), labels=labels, settings=QUICK)
    assert (model.classes, model.report.photos) == (["0", "1", "2"], 29)
    assert model.evaluate([path.read_bytes() for path in test.file], labels=test["class"].map(numbers)).accuracy > 0.9
    for images, options, cause in [
        ([np.zeros((9, 9, 3))], {}, "no labels"),
        (train.file, {"labels": ["a"]}, "30 images, 1 label"),
        (train.file, {"out": ["a"]}, "labels="),
    ]:
        with pytest.raises(shipsight.ShipsightError, match=cause):
            shipsight.train(images, **options)


def test_every_form_of_a_picture_gets_the_same_answer(model, frame):
    path = frame.file.iloc[0]
    tensor = torch.tensor(np.asarray(Image.open(path))).permute(2, 0, 1)
    forms = [path.read_bytes(), tensor, tensor / 255, tensor[None], [tensor.numpy()], np.array([str(path)])]
    forms += [np.array([path]), frame.file[:1], frame[:1]]
    (expected,) = model.predict(path)
    assert [[item.probabilities for item in model.predict(form)] for form in forms] == [[expected.probabilities]] * 9
    assert sum(expected.probabilities.values()) == pytest.approx(1)
    for form, cause in [(tensor / 64 - 2, "normalised"), ([3], "not int"), (None, "not NoneType")]:
        with pytest.raises(shipsight.ShipsightError, match=cause):
            model.predict(form)


def test_answers_make_a_table(model, frame):
    table = pd.DataFrame(model.predict([*frame.file[:3], b""]))
    assert list(table.label[:3]) == list(frame["class"][:3])
    assert table.error[3] == "empty file"


def test_the_estimator_cross_validates(frame):
    labels, estimator = frame["class"].factorize()[0] * 5, shipsight.ShipClassifier(settings=QUICK)
    scores = cross_val_score(estimator, frame.file, labels, cv=2, scoring="roc_auc_ovr", error_score="raise")
    assert min(scores) > 0.95
    assert list(estimator.fit(frame.file, labels).predict(frame.file[:5])) == list(labels[:5])


def test_a_notebook_shows_users_text_as_text(frame, browser, tmp_path):
    labels = "<b>" + frame["class"]
    model = shipsight.train(frame.file, labels=labels, settings=QUICK)
    for shown in (model, model.evaluate(frame.file[:4], labels=labels[:4]), model.predict([*frame.file[:4], b""])):
        browser.open(write(tmp_path / "cell.html", shown._repr_html_()))
        assert labels.iloc[0] in browser.text()
    assert browser.pictures() == 4


def test_a_hub_folder_opens_and_keeps_an_edited_card(run, model, drawings, tmp_path):
    for _ in range(2):
        model.save_pretrained(folder := tmp_path / "hub")
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["README.md", "config.json", "model.safetensors"]
    card = (folder / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["base_model"] == "timm/vit_small_patch14_dinov2.lvd142m"
    assert run("evaluate", folder, drawings, "--json").json["macro_accuracy"] > 0.9
    write(folder / "README.md", "Ours\n" + card)
    model.save_pretrained(folder)
    assert [(folder / name).read_text() for name in ("README.md", "README.new.md")] == ["Ours\n" + card, card]


def test_the_version_is_the_packages(run):
    assert run("--version").out.split() == ["shipsight", version("shipsight")] == ["shipsight", shipsight.__version__]
