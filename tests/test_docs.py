import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from helpers import KINDS, film, harbour, passing, write

from shipsight.methods import METHODS
from shipsight.studies.declaration import read_declaration

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def test_the_walkthrough_runs(run, drawings, detector_path, tmp_path, monkeypatch):
    def confirm_everything(app, _):
        client = TestClient(app, "http://localhost")
        for item in client.get("/review").json()["waiting"]:
            client.put(f"/review/{item['id']}", json={"label": "tug"})

    shutil.copytree(drawings, tmp_path / "photos", ignore=shutil.ignore_patterns("[5-9].jpg"))
    film(tmp_path / "harbour.mp4", [harbour(0.2, 0.7)] * 20)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shipsight.detection.general.DEFAULT_DETECTOR", str(detector_path))
    monkeypatch.setattr("shipsight.server.app.run", confirm_everything)
    for line in "".join(examples("walkthrough.md", "console")).splitlines():
        done = run(*shlex.split(line)[2:], *["--port", 0] * ("serve" in line))
        assert done.status == 0, done.err
    assert [line.split()[0] for line in done.out.splitlines()[1::4]] == list(KINDS)


def test_the_onnx_example_runs(onnx_path, drawings, tmp_path, monkeypatch, capsys):
    shutil.copy(onnx_path, tmp_path / "small.onnx")
    shutil.copy(drawings / "train/tug/0.jpg", tmp_path / "boat.jpg")
    monkeypatch.chdir(tmp_path)
    exec(examples("deploy.md", "python")[0], {})
    assert capsys.readouterr().out == "tug\n"


@pytest.mark.skipif("SHIPSIGHT_TEST_INSTALL" not in os.environ, reason="downloads packages; set SHIPSIGHT_TEST_INSTALL")
def test_the_small_offline_installation_works(onnx_path, detector_path, drawings, tmp_path):
    for name in ("pyproject.toml", "README.md", "device-requirements.txt", "src"):
        (shutil.copytree if name == "src" else shutil.copy)(ROOT / name, tmp_path / name)
    shutil.copy(onnx_path, tmp_path / "small.onnx")
    shutil.copy(drawings / "train/tug/0.jpg", tmp_path / "boat.jpg")
    film(tmp_path / "a.mp4", [harbour(0.2)] * 20)
    checks = (
        f"shipsight-env/bin/shipsight watch small.onnx a.mp4 --out seen --detector {detector_path}\n"
        "shipsight-env/bin/python -c 'import shipsight.server.app, shipsight.server.review'"
    )
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(examples("deploy.md", "sh")) + checks
    shown = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=os.environ | path, text=True)
    assert re.search(r"^tug .* boat.jpg$", shown, re.MULTILINE)
    assert "Wrote 1 track" in shown
    assert not list(tmp_path.glob("bundle/torch*"))


def test_the_lookout_example_runs(model_path, detector_path, tmp_path, monkeypatch, capsys):
    shutil.copy(model_path, tmp_path / "boats.safetensors")
    film(tmp_path / "harbour.mp4", passing(1)[:34], rate=2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shipsight.detection.general.DEFAULT_DETECTOR", str(detector_path))
    exec(examples("lookout.md", "python")[0], {})
    assert re.search("^crossed 2 .* right$", capsys.readouterr().out, re.MULTILINE)


def test_the_example_study_is_valid(tmp_path):
    declaration, _ = read_declaration(write(tmp_path / "own.toml", examples("studies.md", "toml")[0]), {})
    assert [arm.method for arm in declaration.arms] == ["zoom-bilinear", "mobile", "mobile"]


def test_the_python_example_runs(drawings, tmp_path, monkeypatch, capsys):
    (example,) = examples("python.md", "python")
    shutil.copytree(drawings, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert float(capsys.readouterr().out.splitlines()[-1]) > 0.9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_method_and_setting_is_documented():
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    names = {name for method in METHODS for name in (method.name, *method.config.model_fields)}
    assert {name for name in names if not re.search(f"`{name}[`=]", text)} == set()
