import json
import signal
import subprocess
import sys

import pytest
import timm
import torch
from helpers import KINDS, as_flags, quick_settings, two_processes
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import shipsight
from shipsight.data.drawings import draw_set
from shipsight.fitting.gradient import loader, loop
from shipsight.fitting.gradient.checkpoint import Checkpoint
from shipsight.fitting.gradient.plan import Plan

SMALL = {"backbone": "resnet18.a1_in1k", "size": "64x32", "steps": 6, "batch_size": 4}


def train(data, out, method="multi-attention", **settings):
    return shipsight.train(data, out, method=method, settings=settings, device="cpu")


def log_of(model):
    return [json.loads(line) for line in model.with_name(f"{model.name}.metrics.jsonl").read_text().splitlines()]


def interrupt_after(monkeypatch, saves):
    write, written = Checkpoint.write, []

    def counted(checkpoint, path):
        write(checkpoint, path)
        written.append(path)
        if len(written) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Checkpoint, "write", counted)
    return written


@pytest.mark.parametrize(
    ("method", "settings", "saves"),
    [
        ("multi-attention", SMALL, 3),
        ("finetune", SMALL | {"optimizer": "sgd", "accumulate": 2}, 2),
        ("bcnn-i", {"size": 32, "batch_size": 12, "imitation_epochs": 1, "classifier_epochs": 1, "steps": 1}, 4),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_model(drawings, tmp_path, monkeypatch, method, settings, saves):
    train(drawings, tmp_path / "whole", method, **settings)
    interrupt_after(monkeypatch, saves)
    with pytest.raises(KeyboardInterrupt):
        train(drawings, tmp_path / "resumed", method, **settings)
    monkeypatch.undo()
    steps, backward = [], Plan.backward
    monkeypatch.setattr(Plan, "backward", lambda *given: steps.append(1) or backward(*given))
    train(drawings, tmp_path / "resumed", method, **settings)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert log_of(tmp_path / "resumed") == log_of(tmp_path / "whole")
    assert 0 < len(steps) < len(log_of(tmp_path / "whole")) * settings.get("accumulate", 1)


def test_a_killed_command_resumes_to_the_same_model(run, drawings, tmp_path):
    killer = """
import os, signal
from shipsight.cli import main
from shipsight.fitting.gradient import loop
loop.CHECKPOINT_SECONDS, rate_at = 0, loop.rate_at
loop.rate_at = lambda done, schedule: os.kill(os.getpid(), signal.SIGKILL) if done > 0.5 else rate_at(done, schedule)
main()
"""
    arguments = ["train", drawings, "--method", "ca-res", "--device", "cpu", *as_flags(SMALL), "--out"]
    assert subprocess.run([sys.executable, "-c", killer, *arguments, tmp_path / "a"]).returncode == -signal.SIGKILL
    assert "Resuming from" in run(*arguments, tmp_path / "a").err
    train(drawings, tmp_path / "b", "ca-res", **SMALL)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_another_run_leaves_a_checkpoint_alone_and_a_damaged_one_is_named(drawings, tmp_path, monkeypatch):
    written = interrupt_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train(drawings, tmp_path / "m", **SMALL)
    monkeypatch.undo()
    train(drawings, tmp_path / "m", **SMALL | {"steps": 1})
    written[0].write_bytes(written[0].read_bytes()[:5000])
    with pytest.raises(shipsight.ShipsightError, match="not a readable checkpoint; delete it"):
        train(drawings, tmp_path / "m", **SMALL)


def test_frozen_weights_and_statistics_stay_bit_identical_and_the_rest_learn(drawings):
    body = train(drawings, None, **SMALL).model.network.network.body
    original = timm.create_model(SMALL["backbone"], pretrained=True)

    def unchanged(ours, theirs):
        # Convolutions are stored rounded to bfloat16.
        stored = [value.bfloat16() if value.ndim == 4 else value for value in theirs.state_dict().values()]
        return [a.double().equal(b.double()) for a, b in zip(ours.state_dict().values(), stored, strict=True)]

    assert all(unchanged(body.base[0][1], original.bn1) + unchanged(body.base[2], original.layer2))
    assert not any(unchanged(body.streams[0][0], original.layer3))
    assert body.streams[1][1].conv.weight.abs().sum() > 0


def test_validation_photos_choose_no_step_so_their_estimate_is_honest(drawings, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "rate_at", lambda done, schedule: 1 if done < 0.9 else -300)
    model = train(drawings, tmp_path / "m", **quick_settings("ca-res") | {"frozen_blocks": 5})
    accuracies = [line["val_macro_accuracy"] for line in log_of(tmp_path / "m")]
    assert model.report.estimated_macro_accuracy == pytest.approx(accuracies[-1])
    assert accuracies[-1] < max(accuracies)


def test_a_checkpoint_that_also_holds_a_best_step_resumes(drawings, tmp_path, monkeypatch):
    written = interrupt_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train(drawings, tmp_path / "m", **SMALL)
    with safe_open(written[0], "pt") as file:
        header, tensors = file.metadata(), {key: value.clone() for key, value in load_file(written[0]).items()}
    best = {f"best/{key[8:]}": value.clone() for key, value in tensors.items() if key.startswith("network/")}
    save_file(tensors | best, written[0], header)
    train(drawings, tmp_path / "m", **SMALL)
    assert len(written) < 2 + SMALL["steps"]
    assert len(log_of(tmp_path / "m")) == SMALL["steps"]


def test_a_non_finite_loss_stops_the_run_and_writes_no_model(drawings, tmp_path):
    with pytest.raises(shipsight.ShipsightError, match="no longer finite"):
        train(drawings, tmp_path / "m", **SMALL, optimizer="sgd", learning_rate=1e20)
    assert not (tmp_path / "m").exists()


def test_validation_photos_are_never_trained_on_or_augmented(drawings, monkeypatch):
    used, augmented = set(), loader.StageLoader.augmented
    monkeypatch.setattr(
        loader.StageLoader, "augmented", lambda loader, at, random: used.update(at) or augmented(loader, at, random)
    )
    report = train(drawings, None, **SMALL | {"frozen_blocks": 5, "steps": 30}).report
    assert used == set(range(24))
    assert "6 validation photos" in report.basis


def test_accumulated_batches_equal_one_large_batch(drawings):
    settings = SMALL | {"frozen_blocks": 5, "loss": "softmax", "augment": "none", "precision": "float32"}
    large, parts = (
        train(drawings, None, **settings | {"batch_size": size, "accumulate": 12 // size}).model.network.network.head
        for size in (12, 4)
    )
    torch.testing.assert_close(parts.linear.weight, large.linear.weight, atol=1e-4, rtol=0)


def test_a_set_too_large_to_hold_trains_the_same(drawings, tmp_path, monkeypatch):
    train(drawings, tmp_path / "held", **SMALL)
    monkeypatch.setattr(loader, "MEMORY_BYTES", 50_000)
    train(drawings, tmp_path / "streamed", **SMALL)
    assert (tmp_path / "held").read_bytes() == (tmp_path / "streamed").read_bytes()


@pytest.mark.parametrize("sizes", [(3, 3, 3), (3, 1, 1), (1, 1, 1)])
def test_tiny_sets_train_at_batch_size_8_and_claim_only_what_they_can(tmp_path, sizes):
    for kind, each in zip(KINDS, sizes, strict=True):
        draw_set(tmp_path, each, (kind,))
    report = train(tmp_path, None, "finetune", **SMALL | {"batch_size": 8, "steps": 2}).report
    assert [item.accuracy is not None for item in report.per_class] == [each > 1 for each in sizes]


def test_two_processes_match_one_that_accumulates(drawings, tmp_path):
    # SGD in float32, so that only the order of summation differs. Seven validation photos don't divide evenly.
    settings = SMALL | {"steps": 3, "accumulate": 2, "optimizer": "sgd", "precision": "float32", "frozen_blocks": 4}
    data = [drawings, draw_set(tmp_path / "more", 4, ("rock",))]
    command = ["train", *data, "--out", tmp_path / "two", "--method", "multi-attention", "--json", *as_flags(settings)]
    done = subprocess.run(two_processes(*command), stdout=subprocess.PIPE, check=True)
    train(data, tmp_path / "one", **settings)

    two, one = log_of(tmp_path / "two"), log_of(tmp_path / "one")
    assert json.loads(done.stdout)["photos"] == 34
    assert [line["val_photos"] for line in two] == [7] * 3
    assert [line["loss"] for line in two] == pytest.approx([line["loss"] for line in one], rel=1e-3)
    assert load_file(tmp_path / "two").keys() == load_file(tmp_path / "one").keys()
