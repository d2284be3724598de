import numpy as np
import pytest
import torch
from helpers import KINDS
from torch import nn

import shipsight
from shipsight.data.drawings import draw
from shipsight.fitting.gradient import loader, loop
from shipsight.fitting.gradient.plan import Plan
from shipsight.fitting.job import Job, Sample
from shipsight.methods import METHODS, method_named
from shipsight.nn.heads import Pairing

SMALL = {"backbone": "resnet18.a1_in1k", "size": "64x32", "steps": 2, "batch_size": 6}
PROBE = SMALL | {"frozen_blocks": 5}


@pytest.fixture
def optimizers(monkeypatch):
    made, make = [], loop.make_optimizer
    monkeypatch.setattr(loop, "make_optimizer", lambda *given: made.append(make(*given)) or made[-1])
    return made


def train(data, method, out=None, seed=0, **settings):
    return shipsight.train(data, out, method=method, settings=settings, seed=seed, device="cpu")


def test_under_the_preset_the_first_paper_and_its_rivals_differ_only_in_their_backbones():
    first_paper = [item for item in METHODS[2:] if "bcnn" not in item.name and item.name != "inception"]
    configs = {item.name: item.configure({"preset": "paper"}) for item in first_paper}
    shared = (
        "size",
        "steps",
        "epochs",
        "batch_size",
        "optimizer",
        "learning_rate",
        "weight_decay",
        "schedule",
        "augment",
    )
    assert len({tuple(getattr(config, key) for key in shared) for config in configs.values()}) == 1
    assert {config.backbone.split(".")[1] for config in configs.values()} == {"tv_in1k"}


@pytest.mark.parametrize("method", ["multi-attention", "dfl-cnn"])
def test_new_classifiers_learn_faster_and_decay_is_decoupled_except_under_the_preset(drawings, optimizers, method):
    train(drawings, method, **SMALL)
    train(drawings, method, **SMALL, preset="paper", optimizer="adam")
    ours, papers = optimizers
    quick = [item for group in ours.param_groups if group["share"] == 10 for item in group["params"]]
    assert {len(item) for item in quick} == {len(KINDS)}
    assert [group["share"] for group in papers.param_groups] == [1]
    assert (type(ours), type(papers)) == (torch.optim.AdamW, torch.optim.Adam)


@pytest.mark.parametrize(("method", "least"), [("finetune", 200), ("bcnn", 40)])
def test_a_tiny_set_still_gets_enough_steps(method, least):
    job = Job([Sample(None, 0, 0, 0, "")] * 12, [], [], 0, None, None, None)
    assert method_named(method).configure({}).fitted_to(job).epochs * 12 / 16 == pytest.approx(least, rel=0.01)


def test_softmax_can_be_given_exactly_the_batches_of_n_pair(drawings, monkeypatch):
    batches, backward = [], Plan.backward
    monkeypatch.setattr(Plan, "backward", lambda *given: batches.append(given[2][0]) or backward(*given))
    for settings in [{"loss": "n-pair"}, {"loss": "softmax", "pairs": True}]:
        train(drawings, "ca-res", **SMALL, **settings)
    assert [first.equal(second) for first, second in zip(batches[:2], batches[2:], strict=True)] == [True, True]


def test_the_n_pair_loss_waits_rises_and_can_ignore_length():
    embeddings = torch.randn(6, 8)
    shares = [Pairing(2, 3).loss(embeddings, step) / Pairing().loss(embeddings, 0) for step in range(7)]
    assert shares == pytest.approx([0, 0, 0.25, 0.5, 0.75, 1, 1])
    normalised = Pairing(temperature=0.1)
    torch.testing.assert_close(normalised.loss(embeddings, 0), normalised.loss(9 * embeddings, 0))


def test_views_that_do_not_all_fit_are_made_afresh_and_stay_augmented(drawings, monkeypatch):
    monkeypatch.setattr(loader, "MEMORY_BYTES", 30 * 512 * 2 * 3 // 2)
    kinds, augment = [], loader.augment
    monkeypatch.setattr(loader, "augment", lambda *given: kinds.append((len(given[0]), given[1])) or augment(*given))
    train(drawings, "ca-res", **PROBE)
    assert kinds == [(6, "both")] * 2


def test_other_arms_and_seeds_reuse_frozen_features_but_other_layers_do_not(drawings, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPSIGHT_CACHE", str(tmp_path / "cache"))
    made, augment = [], loader.augment
    monkeypatch.setattr(loader, "augment", lambda *given: made.append(1) or augment(*given))

    def views_made(name, seed=0, **settings):
        made.clear()
        train(drawings, "ca-res", tmp_path / name, seed, **PROBE | settings)
        return len(made)

    assert (views_made("cold"), views_made("warm"), views_made("arm", loss="softmax")) == (30 + 3 * 24, 0, 0)
    assert (tmp_path / "cold").read_bytes() == (tmp_path / "warm").read_bytes()
    assert views_made("repeat", seed=1) <= 3 * 6
    assert views_made("larger", size=64) == 30 + 3 * 24


@pytest.mark.parametrize("method", ["inception-bcnn", "bcnn", "bcnn-i", "bcnn-ii"])
def test_fine_tuning_a_bilinear_network_learns_in_every_branch(drawings, monkeypatch, method):
    before, losses, begin, backward = {}, [], loop.Trainer._run_stage, Plan.backward

    def run_stage(trainer, index):
        losses.clear()
        before.update({name: item.weight.detach().clone() for name, item in convolutions(trainer.network).items()})
        if trainer.plan.stages[index].name == "Fine-tuning":
            trainer.network.head.requires_grad_(False)
            trainer.plan.stages[index].learning.remove(
                trainer.network.head
            )  # so that only the branches can lower the loss
        begin(trainer, index)

    def convolutions(network):
        return {name: item for name, item in network.named_modules() if isinstance(item, nn.Conv2d)}

    monkeypatch.setattr(loop.Trainer, "_run_stage", run_stage)
    monkeypatch.setattr(Plan, "backward", lambda *given: losses.append(backward(*given)) or losses[-1])
    images = [draw(kind, seed, (64, 32)) for kind in KINDS for seed in (1, 2)]
    settings = {
        "size": 32,
        "batch_size": 3,
        "augment": "none",
        "steps": 8,
        "classifier_epochs": 1,
        "schedule": "constant",
    }
    settings |= {"optimizer": "adam", "precision": "float32"} | ({} if method == "bcnn" else {"imitation_epochs": 2})
    model = shipsight.train(images, labels=np.repeat(KINDS, 2), method=method, settings=settings, device="cpu")
    assert len(losses) == 8
    assert losses[-1] < losses[0] - 0.01
    after = convolutions(model.model.network.network)
    assert not any(item.weight.bfloat16().equal(before[name].bfloat16()) for name, item in after.items())


def test_attention_is_tuned_on_smaller_views_than_it_answers_at_except_under_the_preset(drawings, monkeypatch):
    shapes, backward = [], Plan.backward
    monkeypatch.setattr(Plan, "backward", lambda *given: shapes.append(given[2][0].shape[2:]) or backward(*given))
    settings = SMALL | {"size": "160x96", "steps": 1}
    model = train(drawings, "ca-res", **settings)
    train(drawings, "ca-res", **settings, preset="paper")
    assert shapes == [(64, 128), (96, 160)]
    assert model.model.network.network.size == (160, 96)
