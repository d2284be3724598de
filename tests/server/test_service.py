import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi.testclient import TestClient
from helpers import put, serving, until, write
from selenium.webdriver import Keys

import shipsight
from shipsight.data.drawings import draw
from shipsight.reports.pictures import encoded
from shipsight.server import guard

TOKEN = "a-token-for-the-tests"
TUG = {"file": ("<tug>.png", encoded(draw("tug", 50), "PNG"))}


@pytest.fixture
def client(model):
    return TestClient(shipsight.make_app(model), "http://127.0.0.1:8000")


def test_the_service_answers_as_predict_does(client, model):
    (expected,) = model.predict(draw("tug", 50))
    assert client.post("/predict", files=TUG).json() == expected.model_dump(mode="json") | {"path": "<tug>.png"}
    assert client.post("/predict?explain=true", files=TUG).json()["map"].startswith("data:image/jpeg")
    assert client.get("/health").json() == {"status": "ok"}
    assert "/predict" in client.get("/openapi.json").json()["paths"]
    assert not re.search(r"//\S", client.get("/").text)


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
    started, release, read = threading.Event(), threading.Event(), model.model.runtime.run
    monkeypatch.setattr(
        model.model.runtime, "run", lambda pictures: (started.set(), release.wait(30), read(pictures))[2]
    )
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
        assert httpx2.post(address + "predict", files=TUG, trust_env=False).status_code == 401
        browser.open(address)
        (field,) = browser.all("#token")
        until(field.is_displayed)
        for wrong in ("another-token", "пароль"):
            field.send_keys(wrong, Keys.ENTER)
            until(lambda: browser.text("#trouble") == "That token is wrong.")
            assert field.is_displayed()
            field.clear()
        field.send_keys(TOKEN, Keys.ENTER)
        until(lambda: not field.is_displayed())
        browser.all("#files")[0].send_keys("\n".join(map(str, photos)))
        until(lambda: "an HTML or XML page" in browser.text("#answers"))
        assert all(phrase in browser.text("#answers figcaption") for phrase in ("tug", "%", "<i>a.png"))
        assert browser.pictures("#answers") == 2
