import re
import shutil
from pathlib import Path

import pytest

from shipsight.methods import METHODS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_python_example_runs(drawings, tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text("utf-8"), re.DOTALL)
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
