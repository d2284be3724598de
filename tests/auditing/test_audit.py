import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import KINDS, put, rows_of, write
from PIL import Image, ImageOps

import shipsight
from shipsight.core.progress import Progress
from shipsight.data.drawings import draw, draw_set
from shipsight.data.sources import read_sources
from shipsight.fitting.closed_form import ridge
from shipsight.labelling.propose import propose


def names(sets):
    return sorted(sorted(Path(photo["path"]).name for photo in members) for members in sets)


def test_each_planted_fault_is_found_and_no_file_changes(run, tmp_path, browser):
    data = tmp_path / "data"
    draw_set(data / "train", 6, KINDS)
    shutil.copy(data / "train/tug/0.jpg", data / "train/tug/twin.jpg")
    put(data / "test/tug/small.jpg", ImageOps.mirror(Image.open(data / "train/tug/1.jpg")).reduce(2))
    shutil.copy(data / "train/frigate/2.jpg", data / "train/buoy/both.jpg")
    put(data / "train/frigate/<i>wrong.jpg", draw("buoy", 40))
    write(data / "train/tug/empty.jpg", "")
    put(tmp_path / "new/clear.png", draw("tug", 41))
    put(tmp_path / "new/strange.png", draw("sailing boat", 41))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    flags = ["--unlabelled", tmp_path / "new", "--proposals", tmp_path / "p.csv"]
    done = run("audit", data, "--json", "--report", tmp_path / "a.html", *flags)
    found = done.json
    assert done.status == 1
    assert found["classes"][2] == {"label": "tug", "train": 7, "val": 0, "test": 1, "groups": 6, "checked": True}
    assert names(found["duplicates"]) == [["0.jpg", "twin.jpg"], ["2.jpg", "both.jpg"]]
    assert names(found["near_duplicates"]) == names(found["leaks"]) == [["1.jpg", "small.jpg"]]
    assert names(found["conflicts"]) == [["2.jpg", "both.jpg"]]
    assert names([found["suspects"][:2]]) == [["<i>wrong.jpg", "both.jpg"]]
    assert [item["error"] for item in found["unreadable"]] == ["empty file"]
    assert [(row["path"], row["label"]) for row in rows_of(tmp_path / "p.csv")] == [
        ("new/strange.png", ""),
        ("new/clear.png", ""),
    ]
    assert found["proposals"][1]["proposed"] == "tug"
    assert before == {path: path.read_bytes() for path in before}

    browser.open(tmp_path / "a.html")
    assert "<i>wrong.jpg" in browser.text("#suspects")
    assert (browser.pictures(".sets"), browser.pictures("#proposals")) == (10, 2)
    assert all(
        phrase in run("audit", data, *flags).out for phrase in ("Leaks between splits: 1", "Looks like", "strange.png")
    )


def test_the_page_names_every_file_and_a_class_that_was_not_checked(tmp_path, browser):
    data = draw_set(tmp_path / "data/train", 3, KINDS[:2]).parent
    put(data / "train/tug/0.jpg", draw("tug", 0))
    copies = [data / f"{split}/buoy/{at}/2.jpg" for split in ("train", "test") for at in range(4)]
    for path in copies:
        put(path, draw("buoy", 70))
    result = shipsight.audit(data, report=tmp_path / "a.html")
    assert [item.checked for item in result.classes] == [True, True, False]
    browser.open(tmp_path / "a.html")
    assert all(str(phrase) in browser.text() for phrase in (*copies, "4 more photos", "not checked"))
    assert browser.fits()


def test_train_never_learns_a_label_that_nobody_confirmed(run, model_path, drawings, tmp_path):
    photo = drawings / "test/tug/100.jpg"
    for text, cause in [
        (f"path,label,group,proposed,confidence,worth\n{photo},,,tug,0.9,0.1", "with no label"),
        (f"path,proposed\n{photo},tug", "which column"),
        (run("predict", model_path, photo, "--format", "csv").out, "nobody has confirmed"),
    ]:
        with pytest.raises(shipsight.ShipsightError, match=cause):
            read_sources(write(tmp_path / "t.csv", text))


def test_a_copy_of_a_listed_or_taught_photo_is_worth_little(model, drawings, tmp_path):
    strange = [put(tmp_path / f"{name}.png", draw("rock", 1)) for name in "ab"]
    proposals, _ = propose(model.model, [drawings / "train/tug/0.jpg", *strange], Progress())
    first, second, taught = (item.worth for item in proposals)
    assert first > 5 * second > taught == 0


def test_one_class_is_still_checked_for_copies(tmp_path):
    shutil.copy(put(tmp_path / "tug/a.jpg"), tmp_path / "tug/b.jpg")
    result = shipsight.audit(tmp_path)
    assert (len(result.duplicates), result.suspects) == (1, [])


def test_past_the_exact_limit_every_photo_still_gets_an_honest_score(monkeypatch):
    monkeypatch.setattr(ridge, "EXACT_LIMIT", 10)
    torch.manual_seed(0)
    labels = np.arange(90) // 30
    features = torch.cat([3 * torch.eye(3)[labels], torch.randn(90, 100) / 3], dim=1)
    flipped = np.where(np.arange(90) == 7, 2, labels)
    fit = ridge.fit_ridge(features, flipped, np.arange(90), score_all=True)
    assert fit.held_out_logits.argmax(1).tolist() == labels.tolist()
