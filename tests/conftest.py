import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import KINDS, QUICK
from hypothesis import HealthCheck, settings

import shipsight
from shipsight.cli import main
from shipsight.data.drawings import draw_set

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHIPSIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SHIPSIGHT_CACHE_GB", raising=False)
        yield


@pytest.fixture(scope="session")
def drawings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawings")
    draw_set(folder / "train", 10, KINDS)
    draw_set(folder / "test", 4, KINDS, first_seed=100)
    return folder


@pytest.fixture(scope="session")
def model_path(drawings, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    shipsight.train(drawings, path, settings=QUICK)
    return path


@pytest.fixture(scope="session")
def model(model_path):
    return shipsight.load(model_path)


@pytest.fixture(scope="session")
def photos():
    if "SHIPSIGHT_DATA" not in os.environ:
        pytest.skip("SHIPSIGHT_DATA does not name the folder of benchmark photos")
    return Path(os.environ["SHIPSIGHT_DATA"])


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
