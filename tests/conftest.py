import gc
import json
import os
import shutil
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import KINDS, QUICK, Browser
from hypothesis import HealthCheck, settings

import shipsight
from shipsight.cli import main
from shipsight.core.parallel import cores
from shipsight.data.drawings import draw_set

if "PYTEST_XDIST_WORKER" in os.environ:
    # Two workers that each took every core would spend their time waiting for each other.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores() // 2)))

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # The libraries' millions of objects would otherwise be searched at every collection.


def pytest_sessionfinish():
    gc.unfreeze()  # or compiled libraries report leaks as Python exits


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """A file that is slow to make, shared by the workers. `make` must write it whole or not at all."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def made(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                make(shared / name)
        return Path(shutil.copy(shared / name, tmp_path_factory.mktemp("made")))

    return made


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHIPSIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SHIPSIGHT_CACHE_GB", raising=False)
        # A quick copy of every model would take minutes. It has its own tests.
        patch.setenv("SHIPSIGHT_RUNTIME", "torch")
        yield


@pytest.fixture(scope="session")
def drawings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawings")
    draw_set(folder / "train", 10, KINDS)
    draw_set(folder / "test", 4, KINDS, first_seed=100)
    return folder


@pytest.fixture(scope="session")
def model_path(drawings, made_once):
    return made_once("model.safetensors", lambda path: shipsight.train(drawings, path, settings=QUICK))


@pytest.fixture(scope="session")
def model(model_path):
    return shipsight.load(model_path)


@pytest.fixture(scope="session")
def photos():
    if "SHIPSIGHT_DATA" not in os.environ:
        pytest.skip("SHIPSIGHT_DATA does not name the folder of benchmark photos")
    return Path(os.environ["SHIPSIGHT_DATA"])


@pytest.fixture
def closed_port():
    """It is ours, and refuses every connection."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *phrases):
        last = self.err.splitlines()[-1]
        return self.status == 2 and not self.out and all(phrase in last for phrase in ("shipsight: ", *phrases))


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command in this process, which saves importing torch each time."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["shipsight", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Finished(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def small_path(model, drawings, made_once):
    return made_once(
        "small.safetensors", lambda path: shipsight.distill(model, drawings, path, settings={"size": "192x128"})
    )


@pytest.fixture(scope="session")
def onnx_path(small_path, made_once):
    return made_once("small.onnx", lambda path: shipsight.load(small_path).export(path))


@pytest.fixture(scope="session")
def detector_path(tmp_path_factory):
    """Finds the red things in each half of a picture: the drawn tugs and buoys, and quicker than a real detector."""
    import torch

    from shipsight.runtime.tracing import to_graph

    class RedThings(torch.nn.Module):
        def forward(self, image):
            red = (image[..., 0].float() - image[..., 1].float() > 70).float()
            x, y = (torch.arange(size) / size for size in (160.0, 90.0))
            boxes, scores = [], []
            for half in (x < 0.5, x >= 0.5):
                columns, rows = (red * half).amax(0), (red * half).amax(1)
                starts = [(1 - found * (1 - places)).amin(0) for found, places in ((columns, x), (rows, y))]
                ends = [(found * places).amax(0) + 0.01 for found, places in ((columns, x), (rows, y))]
                boxes.append(torch.stack([starts[0], starts[1] - 0.08, *ends]))
                scores.append(0.99 * columns.amax(0))
            return torch.stack(boxes), torch.stack(scores)

    graph = to_graph(RedThings(), torch.zeros(90, 160, 3, dtype=torch.uint8), ["boxes", "scores"], any_size=False)
    graph.metadata_props.add(key="finds", value='["boat"]')
    path = tmp_path_factory.mktemp("detector") / "red.onnx"
    path.write_bytes(graph.SerializeToString())
    return path


@pytest.fixture(scope="session")
def chromium():
    from selenium import webdriver

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    flags = "headless disable-gpu disable-quic disable-background-networking disable-component-update disable-sync"
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*flags.split(), "disable-dev-shm-usage", "window-size=1280,900", *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture
def browser(chromium):
    """A script error or a blocked request fails the test. A refusal by our own service does not."""
    yield Browser(chromium)
    assert [line for line in chromium.get_log("browser") if line["source"] != "network"] == []
