import re

import numpy as np
from helpers import put, write

import shipsight
from shipsight.core.progress import Progress
from shipsight.data.examples import Dataset, Example
from shipsight.evaluation.page import _coverage, _reliability, write_evaluation
from shipsight.evaluation.scoring import Scored, summarise


def test_cells_open_their_photos_and_mistakes_have_maps(run, model_path, drawings, tmp_path, browser):
    labels = {path: path.parent.name for path in drawings.glob("test/*/*.jpg")}
    labels |= {drawings / "test/buoy/100.jpg": "tug", drawings / "test/buoy/101.jpg": "<script>alert(1)</script>"}
    table = write(tmp_path / "t.csv", "\n".join(f"{path},{label},test" for path, label in labels.items()))
    result = run("evaluate", model_path, table, "--report", tmp_path / "r.html", "--against", model_path, "--json").json
    browser.open(tmp_path / "r.html")
    assert browser.text("#macro_accuracy") == f"{result['macro_accuracy']:.1%}" == "93.3%"
    assert "<script>alert(1)</script>" in browser.text()
    assert (browser.pictures("#mistakes"), len(browser.all("svg"))) == (2, 2)
    browser.all(".matrix [data-cell='2-0']")[0].click()
    assert all(phrase in browser.text("dialog") for phrase in ("tug, called buoy: 1 photo", "100.jpg"))
    assert browser.pictures("dialog") == 1


def test_the_headline_is_of_new_photos_and_names_the_model(run, model_path, drawings, tmp_path, browser):
    labels = {path: path.parent.name for path in drawings.glob("*/*/*.jpg")} | {drawings / "test/buoy/100.jpg": "tug"}
    table = write(tmp_path / "t.csv", "\n".join(f"{path},{label},test" for path, label in labels.items()))
    done = run("evaluate", model_path, table, "--report", tmp_path / "r.html")
    browser.open(tmp_path / "r.html")
    assert (browser.text("h1"), browser.text("#macro_accuracy")) == ("Evaluation on 12 new photos", "93.3%")
    assert re.search(r"Macro accuracy +93\.3%", done.out)
    assert str(model_path) in browser.text("#model")
    assert browser.fits()


def test_two_hundred_classes_stay_readable(small_path, tmp_path, browser):
    classes, labels = [f"Vessel type number {number}" for number in range(200)], np.arange(1000) % 200
    outcomes = np.zeros(1000, [("predicted", int), ("confidence", float), ("unknown", bool)])
    outcomes["predicted"], outcomes["confidence"] = np.where(np.arange(1000) < 800, labels, 199 - labels), 0.8
    photo = put(tmp_path / "a.jpg")
    examples = [Example(photo, classes[label]) for label in labels]
    names = np.array([item.label for item in examples], object)
    new = np.ones(1000, bool)
    scored = Scored(Dataset(examples), classes, names, outcomes, np.arange(1000), ~new)
    write_evaluation(
        tmp_path / "r.html", summarise(scored), ["m"], shipsight.load(small_path).model, scored, Progress()
    )
    browser.open(tmp_path / "r.html")
    assert browser.fits()
    (cell,) = browser.all(".matrix [data-cell='150-49']")
    browser.driver.execute_script("arguments[0].scrollIntoView({block: 'center', inline: 'center'})", cell)
    frame, row, column = (browser.all(part)[at].rect for part, at in [(".scroll", 0), (".true", 150), (".called", 49)])
    assert (round(row["x"] - frame["x"]), round(column["y"] - frame["y"]), cell.rect["width"]) == (0, 0, 25)
    cell.click()
    assert "Vessel type number 150, called Vessel type number 49" in browser.text("dialog")


def test_the_charts_figures():
    correct = np.array([True, True, False, True])
    assert _coverage(correct) == [(0.25, 1), (0.5, 1), (0.75, 2 / 3), (1, 0.75)]
    bins = _reliability(np.array([1, 0.9, 0.5, 0.5]), correct)
    assert [(confidence, accuracy, photos) for confidence, accuracy, _, photos in bins] == [(0.5, 0.5, 2), (0.95, 1, 2)]


def test_a_report_replaces_only_a_report(run, model_path, drawings, tmp_path):
    assert run("evaluate", model_path, drawings, "--report", write(tmp_path / "a.html", "<html>")).refused("won't be")
