import shutil
import threading

import httpx2
import pytest
from fastapi.testclient import TestClient
from helpers import put, rows_of, serving, until, write
from selenium.webdriver import Keys

import shipsight
from shipsight.data.drawings import draw
from shipsight.inference.descriptions import Describer


@pytest.fixture
def crops(tmp_path):
    for number, kind in enumerate(["tug", "frigate", "buoy", "sailing boat"]):
        put(tmp_path / f"crops/{number}.png", draw(kind, 60))
    return tmp_path / "crops"


def labels(folder):
    return {row["path"]: row["label"] for row in rows_of(folder / "labels.csv") if row["label"]}


def shown(browser):
    """The photo's name, once the page is ready for a key."""
    until(lambda: browser.all("#review")[0].get_attribute("aria-busy") == "false")
    return browser.text("#about").partition(" ")[0]


def press(browser, *keys):
    """Returns the photo that was on show."""
    name = shown(browser)
    browser.driver.switch_to.active_element.send_keys(*keys)
    shown(browser)
    return name


def test_labels_are_confirmed_from_the_keyboard_and_saved_at_once(onnx_path, browser, crops):
    with serving(onnx_path, "--review", crops) as address:
        browser.open(address)
        assert (shown(browser), browser.text("#tally")) == ("3.png", "0 saved, 4 to go")
        assert "unknown" in browser.text("#flag")
        assert browser.fits()
        press(browser, "=yacht", Keys.ENTER)
        second = press(browser, Keys.ENTER)
        assert labels(crops) == {"3.png": "'=yacht", second: ["tug", "frigate", "buoy"][int(second[0])]}
        press(browser, Keys.SHIFT, Keys.LEFT)
        browser.driver.execute_script(
            "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowLeft', altKey: true, bubbles: true}))"
        )
        assert shown(browser) != second in labels(crops)
        press(browser, Keys.LEFT)
        assert press(browser, Keys.RIGHT) == second
        third = press(browser, "FRIG", Keys.ENTER)
        assert labels(crops) == {"3.png": "'=yacht", third: "frigate"}
    with serving(onnx_path, "--review", crops) as address:
        assert httpx2.get(address + "review", trust_env=False).json()["remaining"] == 2
        assert httpx2.get(address + "review/0/photo", trust_env=False).status_code == 404


def test_what_is_typed_is_what_is_saved(onnx_path, browser, crops):
    with serving(onnx_path, "--review", crops) as address:
        browser.open(address)
        press(browser, "Tugg", Keys.ENTER)
        press(browser, Keys.LEFT)
        first = press(browser, "Tug", Keys.ENTER)
        browser.driver.execute_script(
            "const quick = fetch; fetch = (...all) => new Promise(go => setTimeout(go, 150)).then(() => quick(...all))"
        )
        second = press(browser, "Car carrier", Keys.ENTER, "Ferry")
        third, fourth = press(browser, Keys.ENTER), press(browser, "Carrier", Keys.ENTER)
    assert labels(crops) == {first: "tug", second: "Car carrier", third: "Ferry", fourth: "Carrier"}


def test_a_restart_under_an_open_tab_moves_no_label(onnx_path, browser, crops, tmp_path):
    with serving(onnx_path, "--review", crops) as address:
        browser.open(address)
        given = {press(browser, "one", Keys.ENTER): "one"}
    port = address.split(":")[2].strip("/")
    press(browser, "two", Keys.ENTER)
    assert "doesn't answer" in browser.text("#trouble")

    for number in range(3):
        put(crops / f"0{number}.png", draw("rock", number))
    with serving(onnx_path, "--review", crops, port=port):
        given[press(browser, Keys.ENTER)] = "two"
        press(browser, "three", Keys.ENTER)
        press(browser, Keys.LEFT)
    assert labels(crops) == given

    other = shutil.copytree(crops, tmp_path / "other")
    for path in other.glob("*.png"):
        put(path)
    with serving(onnx_path, "--review", other, port=port):
        press(browser, "four", Keys.ENTER)
        assert "nothing was saved" in browser.text("#trouble")
        press(browser, Keys.LEFT)
        assert labels(other) == labels(crops) == given
        now = press(browser, "five", Keys.ENTER)
    assert labels(other) == given | {now: "five"}


def test_a_second_tab_is_told_and_replaces_nothing(onnx_path, browser, crops):
    with serving(onnx_path, "--review", crops) as address:
        browser.open(address)
        name = shown(browser)
        first = httpx2.get(address + "review", trust_env=False).json()["waiting"][0]
        httpx2.put(f"{address}review/{first['id']}", json={"label": "yacht"}, trust_env=False)
        press(browser, "dinghy", Keys.ENTER)
        assert "was labelled 'yacht' somewhere else" in browser.text("#trouble")
        assert shown(browser) != name
    assert labels(crops) == {name: "yacht"}


def test_the_proposals_are_the_served_models_and_the_table_is_left_alone(onnx_path, crops):
    text = "path,label,group,proposed,confidence,worth\n" + "".join(f"{at}.png,,,raft,0.9,0.5\n" for at in range(4))
    table = write(crops / "labels.csv", text)
    client = TestClient(shipsight.make_app(shipsight.load(onnx_path), review=crops), "http://localhost")
    waiting = {item["path"]: item for item in client.get("/review").json()["waiting"]}
    assert [waiting[f"{at}.png"]["proposed"] for at in range(3)] == ["tug", "frigate", "buoy"]
    assert waiting["3.png"]["unknown"]
    assert table.read_text() == text


@pytest.fixture
def short_opening(monkeypatch):
    for name, value in {"_FIRST_PHOTOS": 3, "_NEW_AT_A_TIME": 1, "_OPENING_SECONDS": 0, "_LISTING_SECONDS": 0}.items():
        monkeypatch.setattr(f"shipsight.labelling.tray.{name}", value)


def test_a_large_folder_is_labelled_while_the_rest_of_it_arrives(onnx_path, tmp_path, monkeypatch, short_opening):
    for number in range(12):
        put(tmp_path / f"day-{number % 2}/{number}.png", draw("tug", number))
    app, go_on = shipsight.make_app(shipsight.load(onnx_path), review=tmp_path), threading.Event()
    describe, held_up = Describer.describe, threading.Event()

    def slowly(*arguments):
        held_up.set()
        assert go_on.wait(60)
        return describe(*arguments)

    monkeypatch.setattr(Describer, "describe", slowly)
    with TestClient(app, "http://localhost") as client:
        assert held_up.wait(60)
        early = client.get("/review").json()
        first = early["waiting"][0]
        assert client.put(f"/review/{first['id']}", json={"label": "yacht"}).json()["arriving"] == 8
        go_on.set()
        until(lambda: not client.get("/review").json()["arriving"])
        late = client.get("/review").json()
    assert (early["remaining"], late["confirmed"], late["remaining"], late["arriving"]) == (4, 1, 11, 0)
    assert labels(tmp_path) == {first["path"]: "yacht"}
    # The fair sample runs in this order, so a latecomer must not land inside it.
    early_ids, late_ids = ({item["id"] for item in part["waiting"]} for part in (early, late))
    assert max(early_ids) < min(late_ids - early_ids)


def test_a_folder_opens_though_its_first_files_are_unreadable(onnx_path, tmp_path, short_opening):
    for number in range(40):
        write(tmp_path / f"{number}.jpg", "")
    put(tmp_path / "tug.png", draw("tug", 0))
    client = TestClient(shipsight.make_app(shipsight.load(onnx_path), review=tmp_path), "http://localhost")
    assert [item["path"] for item in client.get("/review").json()["waiting"]] == ["tug.png"]
