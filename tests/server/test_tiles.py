import os

import pytest
from fastapi.testclient import TestClient
from helpers import KINDS, put, rows_of, serving, until

import shipsight
from shipsight.data.drawings import draw
from shipsight.data.sources import read_sources


def fill(folder, each):
    for kind in KINDS:
        for seed in range(each):
            put(folder / f"{kind}-{seed}.jpg", draw(kind, 500 + seed))
    return folder


def labels(folder):
    return {row["path"]: row["label"] for row in rows_of(folder / "labels.csv") if row["label"]}


def tap(browser, selector, text=None):
    def ready():
        return browser.all("#review")[0].get_attribute("aria-busy") == "false"

    until(ready)
    next(item for item in browser.all(selector) if text in (None, item.text)).click()
    until(ready)


def tiles(browser):
    return [tile.get_attribute("title") for tile in browser.all("#tiles button")]


def test_a_folder_is_labelled_by_taps_alone(onnx_path, browser, tmp_path):
    folder = fill(tmp_path / "crops", 40)
    with serving(onnx_path, "--review", folder) as address:
        browser.open(address)
        tap(browser, "#junk")
        (junk,) = labels(folder)
        tap(browser, "nav button", "Look-alikes")
        left_out, *alike = tiles(browser)
        assert browser.pictures("#tiles") == len(alike) + 1 > 3
        assert browser.fits()
        tap(browser, "#tiles button")
        tap(browser, "#choices button", kind := alike[0].partition("-")[0])
        assert labels(folder) == {junk: "(junk)"} | dict.fromkeys(alike, kind)
        assert junk not in [item.path.name for item in read_sources(folder / "labels.csv").examples]

        tap(browser, "nav button", "Labelled")
        assert tiles(browser)[0] == junk
        tap(browser, "#tiles button")
        tap(browser, "#choices button", junk.partition("-")[0])
        tap(browser, "nav button", "One by one")
        while left_out not in labels(folder):
            tap(browser, "#choices button", browser.text("#about").partition("-")[0])

        tap(browser, "nav button", "Spot check")
        while not browser.all("#accept")[0].is_displayed():
            assert tiles(browser)
            tap(browser, "#choices button")
        assert "random photos" in browser.text("#estimate")
        by_eye = labels(folder)
        tap(browser, "#accept")
        rows = [row for row in rows_of(folder / "labels.csv") if row["in_bulk"]]
        assert {row["path"] for row in rows} == labels(folder).keys() - by_eye.keys() != set()
        assert all(name.startswith(label) for name, label in labels(folder).items())
        tap(browser, "#back")
        assert labels(folder) == by_eye


def test_labelling_starts_with_no_model_and_takes_in_new_photos(tmp_path, monkeypatch):
    monkeypatch.setattr("shipsight.labelling.desk._LOOKING_SECONDS", 0)
    folder = fill(tmp_path / "crops", 5)
    client = TestClient(shipsight.make_app(review=folder), "http://localhost")
    assert client.post("/predict").status_code == 404
    alike = client.get("/review/alike").json()["photos"]
    ((kind, proposed),) = {(item["path"].partition("-")[0], item["proposed"]) for item in alike}
    assert (proposed, len(alike) > 2) == ("", True)
    client.put("/review", json={"labels": {item["id"]: {"label": kind} for item in alike}})

    os.utime(put(folder / "later/new.jpg", draw(kind, 900)), (1e9, 1e9))
    waiting = {item["path"]: item for item in client.get("/review").json()["waiting"]}
    assert waiting["later/new.jpg"]["proposed"] == kind
    stale = {waiting["later/new.jpg"]["id"]: {"label": "yacht"}, alike[0]["id"]: {"label": "yacht"}}
    assert client.put("/review", json={"labels": stale}).status_code == 409
    assert set(labels(folder).values()) == {kind}
    with pytest.raises(shipsight.ShipsightError, match="give a model"):
        shipsight.make_app()


def test_a_name_that_no_table_can_hold_is_named_once_and_stops_nothing(onnx_path, tmp_path, capsys):
    put(fill(tmp_path, 1) / " tug.jpg")
    client = TestClient(
        shipsight.make_app(shipsight.load(onnx_path), review=tmp_path, progress=True), "http://localhost"
    )
    assert [client.get("/review").json()["remaining"] for _ in range(2)] == [3, 3]
    assert capsys.readouterr().err.count("Rename it") == 1
