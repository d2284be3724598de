import csv
import io
import shutil
import subprocess
import sys
import tempfile

import pytest
from helpers import KINDS, QUICK, as_flags, put, without_torch, write

from shipsight.data.drawings import draw


def test_help_answers_without_torch():
    for arguments in (["--help"], ["train", "--help"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "shipsight", *arguments], capture_output=True, text=True
        )
        assert (done.returncode, "Usage: shipsight" in done.stdout, "torch" in done.stderr) == (0, True, False)


def test_the_demo_runs_everything_and_says_what_it_is(run, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys.modules["shipsight.cli.demo"], "_TRAIN_EACH", 4)
    monkeypatch.setattr(sys.modules["shipsight.cli.demo"], "_TEST_EACH", 1)
    done = run("demo")
    assert done.status == 0
    for phrase in ("These are drawings", "8 classes", "Estimated macro", "Macro F1", "shipsight train photos"):
        assert phrase in done.out
    assert "unknown" in next(line for line in done.out.splitlines() if "open-sea" in line)
    found = {line.split("  ")[0] for line in done.out.splitlines() if "harbour.jpg at" in line}
    assert len(found & {"buoy", "container ship", "rock", "sailing boat", "tug"}) >= 4
    assert list(tmp_path.glob("*/found/harbour.jpg"))


def test_train_joins_sources_says_what_it_used_and_goes_on_past_bad_files(run, drawings, tmp_path):
    put(tmp_path / "more/rock/a.jpg", draw("rock", 0))
    write(tmp_path / "more/rock/empty.jpg", "")
    done = run("train", drawings, tmp_path / "more", "--out", tmp_path / "m", *as_flags(QUICK))
    assert done.status == 1
    for phrase in ("30 photos in 3 class folders", "Keeping 12 test examples aside", "empty.jpg: empty file"):
        assert phrase in done.err
    for phrase in ("4 classes from 31 photos", "95% interval", "same camera", "too few independent photos"):
        assert phrase in done.out
    assert run("predict", tmp_path / "m", tmp_path / "more/rock/a.jpg").out.splitlines()[1].startswith("rock")


def test_the_unknown_rate_is_stored_and_can_be_overridden(run, drawings, tmp_path):
    run("train", drawings, "--out", tmp_path / "m", "--unknown-rate", 0.9, *as_flags(QUICK))
    assert run("evaluate", tmp_path / "m", drawings, "--json").json["unknown_share"] > 0.5
    assert run("evaluate", tmp_path / "m", drawings, "--json", "--unknown-rate", 0).json["unknown_share"] == 0


def test_predict_json_has_the_documented_keys(run, model_path, drawings, tmp_path):
    bad = write(tmp_path / "page.jpg", "<html>")
    done = run("predict", model_path, drawings / "test/tug/100.jpg", bad, tmp_path / "gone.jpg", "--format", "json")
    good, page, gone = done.json
    assert done.status == 1
    assert " ".join(good) == "path label confidence unknown unknown_score box top calibrated unknown_reason"
    assert page == {"path": str(bad), "error": "an HTML or XML page, not an image"}
    assert "no such file" in gone["error"]


def test_names_stay_text_in_every_format(run, drawings, tmp_path, monkeypatch):
    names = dict(zip(KINDS, ["=1+1", "<script>[/b]货船", "F/A-18\x1b[2J"], strict=True))
    lines = [f"{path},{names[path.parent.name]}" for path in drawings.glob("train/*/*.jpg")]
    run("train", write(tmp_path / "t.csv", "\n".join(lines)), "--out", tmp_path / "m", *as_flags(QUICK))
    monkeypatch.chdir(tmp_path)
    photos = [shutil.copy(drawings / f"test/{kind}/100.jpg", f"@{kind}.jpg") for kind in KINDS]
    assert [item["label"] for item in run("predict", "m", *photos, "--format", "json").json] == list(names.values())
    first = next(csv.DictReader(io.StringIO(run("predict", "m", *photos, "--format", "csv").out)))
    assert (first["path"], first["label"]) == ("'@buoy.jpg", "'=1+1")
    for shown in (run("predict", "m", *photos).out, run("evaluate", "m", "t.csv").out):
        assert "<script>[/b]货船" in shown
        assert "\x1b" not in shown


def test_a_closed_pipe_ends_quietly(model_path, drawings):
    command = [sys.executable, "-u", "-m", "shipsight", "predict", model_path, drawings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"Label")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train nowhere --out m", "no such file or folder"),
        ("train DATA --out notes.txt", "not a shipsight model"),
        ("train DATA --out notes.txt/m", "can't write"),
        ("train DATA --out .", "is a folder"),
        ("train DATA --out m --method best", "no method 'best'"),
        ("train DATA --out m --set axis=3", "did you mean 'axes'"),
        ("train DATA --out m --set axes=many", "axes: Input should be a valid integer"),
        ("train DATA --out m --config notes.txt", "not valid TOML"),
        ("train DATA --out m --unknown-rate 5", "from 0 up to 1"),
        ("train DATA --out m --device tpu", "not available"),
        ("predict notes.txt DATA", "not a shipsight model"),
        ("predict MODEL .", "found no photos"),
        ("evaluate MODEL DATA --split val", "no 'val' split"),
    ],
)
def test_refusals_are_one_line_and_change_nothing(run, drawings, model_path, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "notes.txt", "keep me")
    assert run(*({"DATA": drawings, "MODEL": model_path}.get(word, word) for word in arguments.split())).refused(cause)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["keep me"]


def test_csv_is_marked_for_excel_only_in_a_file_that_needs_it(onnx_path, tmp_path):
    def written(name, to_file=True):
        command = without_torch("predict", onnx_path, put(tmp_path / name), "--format", "csv")
        with (tmp_path / "out.csv").open("wb") as file:
            done = subprocess.run(command, stdout=file if to_file else subprocess.PIPE, check=True)
        return done.stdout or (tmp_path / "out.csv").read_bytes()

    starts = [written("Fähre.jpg"), written("tug.jpg"), written("Fähre.jpg", to_file=False)]
    assert [content.partition(b",")[0] for content in starts] == [b"\xef\xbb\xbfpath", b"path", b"path"]
