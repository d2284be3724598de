"""Every command with messy inputs, a full disk, a rival on its cache and no network."""

import socket
import subprocess
import sys

import numpy as np
import pytest
from helpers import KINDS, QUICK, as_flags, put, write
from huggingface_hub import constants
from PIL import Image

import shipsight
from shipsight.data.drawings import draw

NAMES = dict(zip(KINDS, ["=1+1", "货船", "NA"], strict=True))
SMALL = ["--size", "96x64"]


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    folder, turned = tmp_path_factory.mktemp("messy"), Image.Exif()
    turned[0x0112] = 6
    for kind, name in NAMES.items():
        put(folder / name / "turned.JPG", draw(kind, 0).transpose(Image.Transpose.ROTATE_90), exif=turned)
        put(folder / name / "deep.tif", Image.fromarray(np.asarray(draw(kind, 1).convert("L"), np.uint16) * 16))
        put(folder / name / "print.jpg", draw(kind, 2).convert("CMYK"))
        put(folder / name / "sub/png.jpg", draw(kind, 3).convert("RGBA"), format="PNG")
        put(folder / name / "tiny.png", draw(kind, 4).resize((8, 8)))
        put(folder / name / "<b>long.webp", draw(kind, 5, (600, 100)))
        write(folder / name / "._turned.JPG", "junk")
    (folder / "NA/half.jpg").write_bytes((folder / "NA/print.jpg").read_bytes()[:3000])
    (folder / "NA/loop").symlink_to(folder)
    write(folder / "__MACOSX/NA/x.jpg", "junk")
    return folder


@pytest.fixture(scope="module")
def messy_model(messy, tmp_path_factory):
    path = tmp_path_factory.mktemp("messy-model") / "model"
    shipsight.train(messy, path, method="mobile", settings={"size": "96x64"})
    return path


COMMANDS = {
    "train": ["train", "DATA", "--out", "OUT", "--method", "mobile", *SMALL],
    "evaluate": ["evaluate", "MODEL", "DATA", "--report", "OUT"],
    "explain": ["explain", "MODEL", "DATA", "--out", "OUT", "--data", "DATA"],
    "audit": ["audit", "DATA", "--report", "OUT"],
    "distill": ["distill", "MODEL", "DATA", "--out", "OUT", *SMALL],
    "export": ["export", "MODEL", "--data", "DATA", "--out", "OUT"],
    "study": ["study", "compare", "DATA", "--out", "OUT", "--methods", "mobile", "--repeats", 1, *SMALL],
}


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
@pytest.mark.parametrize("command", COMMANDS)
def test_messy_photos_are_used_and_then_a_full_disk_loses_nothing(run, messy, messy_model, tmp_path, command):
    import resource

    arguments = [
        {"DATA": messy, "MODEL": messy_model, "OUT": tmp_path / "out"}.get(word, word) for word in COMMANDS[command]
    ]
    done = run(*arguments)
    assert done.status == 1
    assert done.err.endswith("1 file could not be read.\n")
    assert "half.jpg: damaged" in done.err

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert not any(b"<b>long" in content for content in before.values())
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        done = run(*arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.refused("can't write")
    assert files() == before


def test_two_runs_at_once_share_a_small_cache(drawings, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SHIPSIGHT_CACHE_GB", "0.003")
    command = [
        sys.executable,
        "-m",
        "shipsight",
        "train",
        drawings / "test",
        "--device",
        "cpu",
        *as_flags(QUICK),
        "--out",
    ]
    processes = [subprocess.Popen([*command, tmp_path / name]) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train DATA --out m", "--weights FILE"),
        ("train --names tug,ferry --out m", "siglip_weights=FOLDER"),
        ("distill MODEL DATA --out m", "--weights FILE"),
        ("audit DATA", "--weights FILE"),
        ("predict MODEL DATA --detect", "shipsight detector"),
    ],
)
def test_with_no_network_one_attempt_leads_to_what_to_fetch(
    run, messy, messy_model, tmp_path, monkeypatch, arguments, cause
):
    import huggingface_hub

    attempts = []

    def unreachable(*_, **__):
        attempts.append(1)
        raise socket.gaierror

    huggingface_hub.close_session()
    monkeypatch.setattr(socket, "getaddrinfo", unreachable)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    done = run(*({"DATA": messy, "MODEL": messy_model}.get(word, word) for word in arguments.split()))
    assert done.refused("https://huggingface.co/", cause)
    assert len(attempts) <= 1
