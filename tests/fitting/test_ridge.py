import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import Ridge

from shipsight.fitting.closed_form import ridge
from shipsight.fitting.temperature import fit_temperature
from shipsight.metrics import balancing_weights


def clusters(sizes, width=60, separation=0.5, seed=0):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = separation * np.random.default_rng(0).normal(size=(len(sizes), width))
    return torch.from_numpy(3 + centres[labels] + random.normal(size=(len(labels), width))).float(), labels


def refit(features, labels, penalty, kept, bursts):
    centred = features.double().numpy() - features.double().numpy().mean(0)
    rows = np.c_[centred / np.sqrt((centred**2).sum(1).mean()), np.ones(len(labels))]
    targets, weights = np.eye(labels.max() + 1)[labels], balancing_weights(labels)
    scores = Ridge(penalty, fit_intercept=False).fit(rows[kept], targets[kept], weights[kept]).predict(rows)

    def photos(among):
        return np.array([np.sqrt(np.bincount(bursts[among & (labels == own)])).sum() for own in np.unique(labels)])

    return scores * (1 + 8 / photos(kept).clip(min=1)) / (1 + 8 / photos(labels >= 0).mean())


def test_left_out_scores_equal_real_refits_without_the_group_or_the_burst():
    features, labels = clusters([20, 8, 4])
    bursts = np.random.default_rng(0).integers(0, 24, 32)
    fit = ridge.fit_ridge(features, labels, bursts // 2, bursts=bursts)
    assert np.allclose(fit.logits(features), refit(features, labels, fit.penalty, bursts >= 0, bursts), atol=1e-3)
    for parts, scores in [(bursts // 2, fit.held_out_logits), (bursts, fit.burst_logits)]:
        for part in set(parts):
            expected = refit(features, labels, fit.penalty, parts != part, bursts)[parts == part]
            assert np.allclose(scores[parts == part], expected, atol=1e-3)


def test_the_large_solver_gives_the_same_classifier_and_never_scores_what_it_fitted(monkeypatch):
    monkeypatch.setattr(ridge, "EXACT_LIMIT", 100)
    monkeypatch.setattr(ridge, "_CHUNK", 16)
    features, labels = clusters([200, 60, 20])
    groups = np.arange(280) // 4
    fit = ridge.fit_ridge(features, labels, groups)
    kept = ~np.isin(groups, groups[fit.left_out])
    assert 40 <= len(fit.left_out) == (~kept).sum() <= 70
    assert np.allclose(fit.logits(features), refit(features, labels, fit.penalty, groups >= 0, groups), atol=1e-3)
    assert np.allclose(fit.held_out_logits, refit(features, labels, fit.penalty, kept, groups)[fit.left_out], atol=1e-3)


@pytest.mark.parametrize("penalty", ridge.PENALTIES)
def test_noise_scores_at_chance_for_every_penalty_even_with_copies(monkeypatch, penalty):
    monkeypatch.setattr(ridge, "PENALTIES", (penalty,))
    features, labels = clusters([50] * 4, width=3000, separation=0)
    fit = ridge.fit_ridge(features.repeat(2, 1), np.tile(labels, 2), np.tile(np.arange(200), 2))
    assert (fit.held_out_logits.argmax(1).numpy() == np.tile(labels, 2)).mean() < 0.35


def test_a_class_of_three_photos_is_named_about_as_often_as_it_occurs():
    features, labels = clusters([20, 20, 20, 3], width=3000, separation=0.25)
    new, truth = clusters([100] * 4, width=3000, separation=0.25, seed=1)
    named = ridge.fit_ridge(features, labels, np.arange(63)).logits(new).argmax(1).numpy()
    assert (named == truth)[truth == 3].mean() > 0.9
    assert (named == truth)[truth < 3].mean() > 0.9


def test_noise_in_uneven_classes_is_estimated_at_chance():
    recalls = []
    for seed in range(20):
        features, labels = clusters([20, 10, 3, 2], width=1000, separation=0, seed=seed)
        named = ridge.fit_ridge(features, labels, np.arange(35)).held_out_logits.argmax(1).numpy()
        recalls.append([(named == own)[labels == own].mean() for own in range(4)])
    assert np.mean(recalls) == pytest.approx(0.25, abs=0.06)


def test_the_temperature_is_recovered_and_stays_finite_with_no_errors():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 4))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * 0.1, labels)[0] == pytest.approx(0.1, rel=0.06)
    perfect = np.eye(2)[np.arange(18) % 2]
    temperature, _ = fit_temperature(perfect, np.arange(18) % 2)
    assert softmax(perfect[0] / temperature)[0] == pytest.approx(0.95, abs=1e-3)
