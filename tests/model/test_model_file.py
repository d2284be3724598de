import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import shipsight
from shipsight.runtime.devices import set_precision


def rewritten(source, target, change):
    with safe_open(source, "pt") as file:
        metadata = json.loads(file.metadata()["shipsight"])
    change(metadata)
    save_file(load_file(source), target, {"shipsight": json.dumps(metadata)})
    return target


def test_a_moved_model_needs_no_network_or_cache(model, drawings, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model.save(tmp_path / "new/folder/m")
    assert shipsight.load(tmp_path / "new/folder/m").predict(drawings / "test") == model.predict(drawings / "test")


def test_the_file_holds_none_of_the_users_paths(model_path, drawings):
    assert drawings.name.encode() not in model_path.read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda metadata: metadata.update(format_version=99), "version 99, newer"),
        (lambda metadata: metadata.pop("calibration"), "damaged metadata: calibration"),
        (lambda metadata: metadata["classes"].append("raft"), "don't match"),
        (lambda metadata: metadata["settings"].update(backbone="hf-hub:timm/resnet18"), "not a timm model"),
    ],
)
def test_bad_metadata_is_refused_with_its_cause(model_path, tmp_path, change, cause):
    with pytest.raises(shipsight.ShipsightError, match=cause):
        shipsight.load(rewritten(model_path, tmp_path / "m", change))


def test_truncated_and_foreign_files_are_told_apart(model_path, tmp_path):
    path = tmp_path / "m"
    for content, cause in [(model_path.read_bytes()[:99_999], "truncated"), (b"PK\3\4", "not a"), (b"", "not a")]:
        path.write_bytes(content)
        with pytest.raises(shipsight.ShipsightError, match=cause):
            shipsight.load(path)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))])
def test_a_failed_write_leaves_the_previous_model(model, model_path, tmp_path, monkeypatch, failure):
    path, write_bytes = shutil.copy(model_path, tmp_path / "m"), Path.write_bytes

    def half_written(target, content):
        write_bytes(target, content[:1000])
        raise failure

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises((KeyboardInterrupt, shipsight.ShipsightError)):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == model_path.read_bytes()


def test_only_our_own_files_are_replaced(model, model_path, tmp_path):
    model.save(shutil.copy(model_path, tmp_path / "ours"))
    save_file({}, tmp_path / "theirs", {"format": "pt"})
    before = (tmp_path / "theirs").read_bytes()
    with pytest.raises(shipsight.ShipsightError, match="won't be replaced"):
        model.save(tmp_path / "theirs")
    assert (tmp_path / "theirs").read_bytes() == before


def test_a_file_without_the_optional_parts_gives_the_same_answers(model, model_path, drawings, tmp_path):
    tensors, path = load_file(model_path), shutil.copy(model_path, tmp_path / "m")
    del tensors["remembered"]
    added = {"framing": True, "settings": {"quality", "siglip_weights"}, "training": {"calibrated"}}
    save_file(tensors, path, {"shipsight": model.metadata.model_dump_json(exclude=added)})
    assert shipsight.load(path).predict(drawings / "test") == model.predict(drawings / "test")


def test_a_machine_without_bfloat16_writes_no_larger_a_file(model_path, tmp_path):
    sizes = []
    for precision in (torch.bfloat16, torch.float32):
        model = shipsight.load(model_path)
        set_precision(model.model.network, precision)
        model.save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] < 1.01 * sizes[0]
