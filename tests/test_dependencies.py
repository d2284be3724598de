import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
DECLARED = {
    *PROJECT["dependencies"],
    *EXTRAS["best"],
    *EXTRAS["heic"],
    *EXTRAS["video"],
    *EXTRAS["mqtt"],
    *EXTRAS["sklearn"],
}
# Where the way from an ONNX file to an answer would turn off towards torch, a download or an optional format.
NOT_ON_A_DEVICE = {
    "shipsight",
    "shipsight.detection.convert",
    "shipsight.evaluation.detection",
    "shipsight.export.export",
    "shipsight.export.quick_copy",
    "shipsight.labelling.untaught",
    "shipsight.model.calibrated_network",
    "shipsight.model.model_file",
    "shipsight.runtime.processes",
    "shipsight.nn.networks.finder",
    "pillow_heif",
}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("shipsight", include_external_packages=True, cache_dir=None)


def names_of(requirements):
    return {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in requirements}


def distributions_of(modules):
    installed, outside = packages_distributions(), {name.partition(".")[0] for name in modules}
    return names_of(installed[name][0] for name in outside - {"shipsight", *sys.stdlib_module_names})


def test_every_library_that_is_imported_is_declared(graph):
    assert distributions_of(graph.modules) - names_of(DECLARED) == set()


def test_the_device_list_is_what_its_commands_import(graph):
    reached, pending = (
        set(),
        [f"shipsight.{name}" for name in ("recognizer", "server.app", "video.watch", "cli.predict")],
    )
    while pending:
        if (module := pending.pop()) not in reached | NOT_ON_A_DEVICE:
            reached.add(module)
            pending += graph.find_modules_directly_imported_by(module)
    listed = [line for line in (ROOT / "device-requirements.txt").read_text().splitlines() if line[0] != "#"]
    assert set(listed) <= DECLARED
    # FastAPI imports the first, and the second has the font for names on pictures.
    assert names_of(listed) == distributions_of(reached) | {"python-multipart", "matplotlib"}
