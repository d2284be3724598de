import json
import shutil
import subprocess

import numpy as np
import psutil
import pytest
from helpers import QUICK, as_flags, blotches, put, two_processes, until, write

import shipsight


def test_two_processes_train_the_model_that_one_does(model, drawings, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path))
    subprocess.run(two_processes("train", drawings, "--out", tmp_path / "two", *as_flags(QUICK)), check=True)
    two, one = (
        np.array([list(answer.probabilities.values()) for answer in each.predict(drawings / "test")])
        for each in (shipsight.load(tmp_path / "two"), model)
    )
    assert two == pytest.approx(one, abs=0.02)
    assert len(list(tmp_path.glob("features/*"))) == 30


def test_an_archive_is_shared_out_and_a_killed_job_resumes(run, onnx_path, drawings, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "cache"))
    archive = shutil.copytree(drawings, tmp_path / "archive")
    for seed in range(290):
        put(archive / f"day {seed % 3}/{seed}.png", blotches(seed))
    write(archive / "day 1/broken.jpg", "<html>")
    command = two_processes("predict", onnx_path, archive, "--format", "json")
    # Nobody reads its answers, so it is still waiting to print them when it is killed.
    with subprocess.Popen(command, stdout=subprocess.PIPE, pipesize=4096) as job:
        until(lambda: len(list(tmp_path.glob("cache/features/*.features"))) == 2)
        for process in [*psutil.Process(job.pid).children(recursive=True), job]:
            process.kill()
    shutil.copy(drawings / "test/tug/100.jpg", archive / "day 0/0.png")
    done = subprocess.run(command, capture_output=True, text=True)
    assert json.loads(done.stdout) == run("predict", onnx_path, archive, "--format", "json", "--device", "cpu").json
    assert "earlier run for 64 of 333 photos" in done.stderr
    assert "broken.jpg" in done.stderr


def test_writing_folders_is_left_to_one_process(run, model_path, drawings, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert run("predict", model_path, drawings, "--sort", tmp_path).refused("--sort takes one process")
