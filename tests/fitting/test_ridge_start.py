import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import KINDS

import shipsight
from shipsight.data.drawings import draw
from shipsight.fitting.gradient import ridge_start
from shipsight.fitting.job import Job, Sample
from shipsight.methods import method_named


def fitted(photos, method="bcnn", **settings):
    job = Job([Sample(None, 0, 0, 0, "")] * photos, [], [], 0, None, None, None)
    return method_named(method).configure(settings).fitted_to(job)


def test_the_weights_minimise_the_class_weighted_squared_error(monkeypatch):
    monkeypatch.setattr(ridge_start, "_COLUMNS", 7)
    vectors = F.normalize(torch.rand(12, 30, generator=torch.Generator().manual_seed(0)))
    labels, weights = torch.tensor([0] * 8 + [1] * 3 + [2]), torch.tensor([4 / 8] * 8 + [4 / 3] * 3 + [4])
    weight = ridge_start.ridge_weight(vectors.split(5), labels, 3).requires_grad_()
    errors = (vectors @ weight.T - (F.one_hot(labels) - 1 / 3)).square().sum(1)
    (weights @ errors + 0.02 * weight.square().sum()).backward()
    assert weight.grad.abs().max() < 1e-4


@pytest.mark.parametrize("loss", ["softmax", "am-softmax"])
def test_it_sees_each_view_of_each_training_photo_and_needs_no_step(monkeypatch, loss):
    rows, solve = [], ridge_start.ridge_weight
    monkeypatch.setattr(ridge_start, "ridge_weight", lambda *given: rows.extend(given[0]) or solve(*given))
    images = [draw(kind, seed, (64, 32)) for kind in KINDS for seed in range(4)]
    settings = {"size": 32, "steps": 0, "views": 3, "loss": loss, "validation_share": 0.25}
    model = shipsight.train(images, labels=np.repeat(KINDS, 4), method="bcnn", settings=settings, device="cpu")
    assert len(torch.cat(rows).unique(dim=0)) == 3 * 3 * len(KINDS)
    right = [answer.label for answer in model.predict(images)] == np.repeat(KINDS, 4)
    assert right.sum() >= 3 * len(KINDS)


def test_it_is_the_default_for_few_photos_unless_the_papers_stage_is_asked_for():
    assert fitted(1000).ridge
    others = [
        fitted(1001),
        fitted(9, ridge=False),
        fitted(9, preset="paper"),
        fitted(9, classifier_epochs=55),
        fitted(9, "inception"),
    ]
    assert not any(config.ridge for config in others)
    with pytest.raises(shipsight.ShipsightError, match="at most 1,000 photos"):
        fitted(1001, ridge=True)
