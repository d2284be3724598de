import numpy as np
import pytest

from shipsight.core.cache import FeatureCache

FEATURES = {"tokens": np.arange(200, dtype=np.float32)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path))
    monkeypatch.setenv("SHIPSIGHT_CACHE_GB", "0.0000035")  # three entries
    return tmp_path / "features"


def fill(names):
    cache = FeatureCache("recipe")
    cache.keep(list(names))
    for name in names:
        if cache.get(name) is None:
            cache.put(name, FEATURES)
    return "".join(name for name in "abcdef" if cache.get(name))


def test_other_runs_entries_make_room_but_a_run_never_evicts_its_own(folder):
    assert fill("abcd") == "abc"
    assert fill("dabc") == "abc"
    assert fill("efa") == "aef"


def test_files_that_are_not_ours_are_never_evicted(folder):
    folder.mkdir()
    (folder / "notes.txt").write_bytes(bytes(9000))
    assert fill("ab") == "ab"
    assert (folder / "notes.txt").exists()


def test_another_recipe_or_a_damaged_entry_is_a_miss(folder):
    fill("a")
    assert FeatureCache("other").get("a") is None
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    assert FeatureCache("recipe").get("a") is None


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("in the way")
    assert fill("a") == ""
