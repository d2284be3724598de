import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient
from helpers import put, rows_of, until, without_torch, write
from selenium.webdriver import Keys

import shipsight
from shipsight.core.pictures import encoded
from shipsight.data.drawings import draw
from shipsight.server import guard

TOKEN = "a-token-for-the-tests"
TUG = {"file": ("<tug>.png", encoded(draw("tug", 50), "PNG"))}


@pytest.fixture
def client(model):
    return TestClient(shipsight.make_app(model), "http://127.0.0.1:8000")


@contextmanager
def serving(*arguments, **environment):
    command = without_torch("serve", *arguments, "--port", 0)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            yield address
        finally:
            process.kill()


def test_the_service_answers_as_predict_does(client, model):
    (expected,) = model.predict(draw("tug", 50))
    assert client.post("/predict", files=TUG).json() == expected.model_dump(mode="json") | {"path": "<tug>.png"}
    assert client.post("/predict?explain=true", files=TUG).json()["map"].startswith("data:image/jpeg")
    assert client.get("/health").json() == {"status": "ok"}
    assert "/predict" in client.get("/openapi.json").json()["paths"]
    assert "//" not in client.get("/").text.replace("// Keys", "")


def test_bad_uploads_get_their_cause(client, monkeypatch):
    for content, cause in [(b"", "empty file"), (b"<html>", "HTML"), (TUG["file"][1][:900], "damaged")]:
        reply = client.post("/predict", files={"file": ("a.jpg", content)})
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)
    assert client.post("/predict", files={"photo": b"x"}).status_code == 422
    form = {"content-type": "multipart/form-data; boundary=b"}
    assert client.post("/predict", content=b"nonsense", headers=form).status_code == 400
    monkeypatch.setattr(guard, "MAX_UPLOAD_BYTES", 1000)
    assert client.post("/predict", files=TUG).status_code == 413
    unannounced = iter([b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', b"x" * 2000])
    assert client.post("/predict", content=unannounced, headers=form).status_code == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://127.0.0.1:8000"}, 200),
        ({"origin": "http://127.0.0.1:9000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "elsewhere.test:8000", "origin": "http://elsewhere.test:8000"}, 403),
        ({"host": "[::1"}, 400),
    ],
)
def test_other_sites_are_kept_out(client, headers, status):
    assert client.post("/predict", files=TUG, headers=headers).status_code == status


def test_another_address_needs_a_token(run, model, model_path):
    assert run("serve", model_path, "--host", "0.0.0.0").refused("needs a token")
    assert run("serve", model_path, "--token", "short").refused("at least 16")
    client = TestClient(shipsight.make_app(model, token=TOKEN), "http://harbour.test")
    sent = [{}, {"authorization": "Bearer wrong"}, {"authorization": f"Bearer {TOKEN}"}]
    assert [client.post("/predict", files=TUG, headers=headers).status_code for headers in sent] == [401, 401, 200]


def test_overload_is_turned_away_while_the_work_goes_on(model, monkeypatch):
    monkeypatch.setattr(guard, "MAX_IN_FLIGHT", 1)
    started, release, read = threading.Event(), threading.Event(), model.backend.read
    monkeypatch.setattr(model.backend, "read", lambda pictures: (started.set(), release.wait(30), read(pictures))[2])
    with TestClient(shipsight.make_app(model), "http://localhost") as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.post, "/predict", files=TUG)
        started.wait(30)
        busy, health = client.post("/predict", files=TUG), client.get("/health")
        release.set()
        assert (busy.status_code, busy.headers["retry-after"], health.status_code) == (503, "1", 200)
        assert first.result().status_code == client.post("/predict", files=TUG).status_code == 200


def test_the_page_names_dropped_photos(onnx_path, browser, tmp_path):
    photos = put(tmp_path / "<i>a.png", draw("tug", 50)), write(tmp_path / "bad.jpg", "<html>")
    with serving(onnx_path, SHIPSIGHT_TOKEN=TOKEN) as address:
        assert httpx.post(address + "predict", files=TUG, trust_env=False).status_code == 401
        browser.open(address)
        browser.all("#files")[0].send_keys(str(photos[0]))
        until(browser.all("#token")[0].is_displayed)
        browser.all("#token")[0].send_keys(TOKEN, Keys.ENTER)
        browser.all("#files")[0].send_keys("\n".join(map(str, photos)))
        until(lambda: "an HTML or XML page" in browser.text("#answers"))
        assert all(phrase in browser.text("#answers figcaption") for phrase in ("tug", "%", "<i>a.png"))
        assert browser.pictures("#answers") == 2


def test_labels_are_confirmed_from_the_keyboard_and_saved_at_once(onnx_path, browser, tmp_path):
    for number, kind in enumerate(["tug", "frigate", "buoy", "sailing boat"]):
        put(tmp_path / f"{number}.png", draw(kind, 60))

    def press(*keys, tally):
        browser.driver.switch_to.active_element.send_keys(*keys)
        until(
            lambda: browser.text("#tally").startswith(tally) and not browser.all("#label")[0].get_property("readOnly")
        )
        return [row["label"] for row in rows_of(tmp_path / "labels.csv")]

    with serving(onnx_path, "--review", tmp_path) as address:
        browser.open(address)
        until(lambda: browser.text("#tally") == "0 saved, 4 to go")
        assert browser.text("#about").startswith("3.png")
        second = rows_of(tmp_path / "labels.csv")[1]["proposed"]
        assert press("=yacht", Keys.ENTER, tally="1 saved") == ["'=yacht", "", "", ""]
        assert press(Keys.ENTER, tally="2 saved")[1] == second
        assert press(Keys.LEFT, tally="1 saved")[1] == ""
        press(Keys.RIGHT, tally="1 saved")
        assert press("FRIG", Keys.ENTER, tally="2 saved") == ["'=yacht", "", "frigate", ""]
    with serving(onnx_path, "--review", tmp_path) as address:
        assert httpx.get(address + "review", trust_env=False).json()["remaining"] == 2
        assert httpx.get(address + "review/-1/photo", trust_env=False).status_code == 404
