import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import Ridge

from shipsight.core.metrics import balancing_weights
from shipsight.training import ridge
from shipsight.training.temperature import fit_temperature


def clusters(sizes, width=60, separation=0.5, seed=0):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = separation * np.random.default_rng(0).normal(size=(len(sizes), width))
    return torch.from_numpy(3 + centres[labels] + random.normal(size=(len(labels), width))).float(), labels


def refit(features, labels, penalty, kept):
    centred = features.double().numpy() - features.double().numpy().mean(0)
    rows = np.c_[centred / np.sqrt((centred**2).sum(1).mean()), np.ones(len(labels))]
    targets, weights = np.eye(labels.max() + 1)[labels], balancing_weights(labels)
    return Ridge(penalty, fit_intercept=False).fit(rows[kept], targets[kept], weights[kept]).predict(rows)


def test_left_out_scores_equal_real_refits_without_the_group():
    features, labels = clusters([20, 8, 4])
    groups = np.random.default_rng(0).integers(0, 18, 32)
    fit = ridge.fit_ridge(features, labels, groups)
    assert np.allclose(features @ fit.weight.T + fit.bias, refit(features, labels, fit.penalty, groups >= 0), atol=1e-3)
    for group in set(groups):
        expected = refit(features, labels, fit.penalty, groups != group)[groups == group]
        assert np.allclose(fit.left_out_scores[groups == group], expected, atol=1e-3)


def test_the_large_solver_gives_the_same_classifier_and_never_scores_what_it_fitted(monkeypatch):
    monkeypatch.setattr(ridge, "EXACT_LIMIT", 100)
    monkeypatch.setattr(ridge, "_CHUNK", 16)
    features, labels = clusters([200, 60, 20])
    groups = np.arange(280) // 4
    fit = ridge.fit_ridge(features, labels, groups)
    kept = ~np.isin(groups, groups[fit.left_out])
    assert 40 <= len(fit.left_out) == (~kept).sum() <= 70
    assert np.allclose(features @ fit.weight.T + fit.bias, refit(features, labels, fit.penalty, groups >= 0), atol=1e-3)
    assert np.allclose(fit.left_out_scores, refit(features, labels, fit.penalty, kept)[fit.left_out], atol=1e-3)


@pytest.mark.parametrize("penalty", ridge.PENALTIES)
def test_noise_scores_at_chance_for_every_penalty_even_with_copies(monkeypatch, penalty):
    monkeypatch.setattr(ridge, "PENALTIES", (penalty,))
    features, labels = clusters([50] * 4, width=3000, separation=0)
    fit = ridge.fit_ridge(features.repeat(2, 1), np.tile(labels, 2), np.tile(np.arange(200), 2))
    assert (fit.left_out_scores.argmax(1).numpy() == np.tile(labels, 2)).mean() < 0.35


def test_rare_classes_are_still_predicted():
    features, labels = clusters([100, 5, 1], separation=1)
    fit = ridge.fit_ridge(features, labels, np.arange(106))
    new, truth = clusters([50, 50, 50], separation=1, seed=1)
    assert ((new @ fit.weight.T + fit.bias).argmax(1).numpy() == truth)[100:].mean() > 0.8


def test_the_temperature_is_recovered_and_stays_finite_with_no_errors():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 4))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * 0.1, labels)[0] == pytest.approx(0.1, rel=0.06)
    perfect = np.eye(2)[np.arange(18) % 2]
    temperature, _ = fit_temperature(perfect, np.arange(18) % 2)
    assert softmax(perfect[0] / temperature)[0] == pytest.approx(0.95, abs=1e-3)
