import pytest
from fastapi.testclient import TestClient
from helpers import film, harbour, passing, rows_of, serving, until
from selenium.webdriver import ActionChains, Keys

import shipsight
from shipsight.data.sources import read_sources

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def moored(tmp_path_factory):
    return film(tmp_path_factory.mktemp("video") / "moored.mp4", [harbour(0.2)] * 200, rate=2)


def drag(browser, start, end):
    """Between two places, in fractions of the picture."""
    (picture,) = browser.all("#live")
    actions = ActionChains(browser.driver, duration=20)
    for (x, y), then in ((start, actions.click_and_hold), (end, actions.release)):
        width, height = picture.size["width"], picture.size["height"]
        actions.move_to_element_with_offset(picture, round((x - 0.5) * width), round((y - 0.5) * height))
        then()
    actions.perform()


def test_a_line_is_drawn_a_crossing_counted_and_a_name_corrected(onnx_path, detector_path, moored, browser, tmp_path):
    video = film(tmp_path / "gate.mp4", passing(1), rate=2)
    flags = "--camera", f"gate={video}", "--camera", f"quay={moored}", "--out", tmp_path, "--detector", detector_path
    with serving(onnx_path, *flags, SHIPSIGHT_TOKEN=TOKEN) as address:
        browser.open(address)
        until(lambda: browser.all("#token")[0].is_displayed())
        browser.all("#token")[0].send_keys(TOKEN, Keys.ENTER)
        until(lambda: browser.pictures("#live"))
        browser.all("#draw-line")[0].click()
        browser.all("#line-name")[0].send_keys("<i>mouth")
        drag(browser, (0.75, 0.1), (0.75, 0.95))
        until(lambda: "Going right" in browser.text("#chart"))
        assert "<i>mouth" in browser.text("#chart")
        assert (len(browser.all("#targets div")), browser.pictures("#sightings")) == (2, 2)
        browser.all("#sightings input")[0].send_keys("<b>pilot", Keys.ENTER)
        until(lambda: "<b>pilot" in browser.text("#chart"))
        assert browser.fits()

        browser.all("#cameras button")[1].click()
        until(lambda: browser.pictures("#sightings") == 1 and "No vessel has crossed" in browser.text("#chart"))
        browser.all("#draw-region")[0].click()
        drag(browser, (0.9, 0.9), (0.5, 0.1))
        until(lambda: not browser.all("#targets div"))
    until(lambda: "doesn't answer" in browser.text("#health"))
    assert [(item.path.name, item.label) for item in read_sources(tmp_path / "gate/crops").examples] == [
        ("track-00002.jpg", "<b>pilot")
    ]
    assert [(row["label"], row["vessels"]) for row in rows_of(tmp_path / "gate/counts.csv")] == [("<b>pilot", "1")]


@pytest.fixture
def service(onnx_path, detector_path, moored, tmp_path):
    def service(token=None, **cameras):
        cameras = {"quay": str(moored)} | cameras
        app = shipsight.make_app(
            shipsight.load(onnx_path), token=token, detector=detector_path, cameras=cameras, out=tmp_path
        )
        return TestClient(app, "http://localhost")

    return service


def test_lines_and_tracks_outlast_a_restart_and_a_stale_change_is_refused(service):
    layout = {"lines": [{"name": "gate", "ends": [0.5, 0, 0.5, 1]}], "region": None}
    with service() as client:
        assert client.put("/cameras/quay/layout", json={"layout": layout, "previous": {}}).status_code == 200
        (target,) = until(lambda: client.get("/cameras/quay").json()["targets"])
        assert target["box"][0] < 0.2 * 480 < target["box"][2]
        assert client.put("/cameras/quay/sightings/1", json={"label": "Tug"}).json() == "tug"
    with service() as client:
        state = client.get("/cameras/quay").json()
        assert (state["layout"], state["sightings"][-1]["correction"]) == (layout, "tug")
        other = {"layout": {"region": [0, 0, 0.5, 1]}, "previous": {}}
        assert client.put("/cameras/quay/layout", json=other).status_code == 409
        assert client.put("/cameras/quay/sightings/1", json={"label": "buoy"}).status_code == 409
        assert client.put("/cameras/quay/sightings/99", json={"label": "buoy"}).status_code == 409


def test_every_route_needs_the_token(service):
    with service(TOKEN) as client:
        for path in ("", "/quay", "/quay/sightings/1/crop"):
            assert client.get(f"/cameras{path}").status_code == 401
        for path in ("layout", "sightings/1"):
            assert client.put(f"/cameras/quay/{path}", json={}).status_code == 401


def test_a_camera_that_is_down_stops_no_other_and_keeps_its_password(service, closed_port):
    with service(mast=f"rtsp://me:hunter2@127.0.0.1:{closed_port}/live") as client:
        until(lambda: [item["state"] for item in client.get("/cameras").json().values()] == ["watching", "failed"])
        assert "hunter2" not in client.get("/cameras").text + client.get("/cameras/mast").text


def test_refusals(run, onnx_path, detector_path, moored, tmp_path):
    for flags, cause in [
        (["--camera", tmp_path / "gone.mp4"], "no such video"),
        (["--camera", f"a={moored}", "--camera", f"A={moored}"], "two cameras"),
        (["--camera", f"..={moored}"], "a camera's name"),
        (["--alert", "tug"], "needs a camera"),
    ]:
        done = run("serve", onnx_path, "--port", 0, "--out", tmp_path / "out", "--detector", detector_path, *flags)
        assert done.refused(cause)
    assert not (tmp_path / "out").exists()
