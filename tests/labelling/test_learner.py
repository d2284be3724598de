import numpy as np
import pytest

from shipsight.labelling.learner import Guesses, Knowledge

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.choice(6, 400, p=[0.4, 0.3, 0.15, 0.09, 0.04, 0.02])
FEATURES = (RANDOM.normal(size=(6, 200))[TRUTH] + 1.6 * RANDOM.normal(size=(400, 200))).astype(np.float32)


def guesses(labelled, truth=TRUTH):
    labels = np.where(labelled, truth, -1)
    return Guesses.fitted(FEATURES, labels, np.arange(400), Knowledge(FEATURES[:0], labels[:0], np.zeros((400, 6))))


def test_a_labelled_photos_scores_are_from_a_fit_without_it():
    labelled = np.arange(400) < 60
    without = guesses(labelled & (np.arange(400) != 7)).scores[7]
    assert guesses(labelled).scores[7] == pytest.approx(without, rel=0.02, abs=1e-6)


def test_questions_find_the_rare_classes_sooner_than_chance():
    labelled = np.zeros(400, bool)
    for _ in range(30):
        labelled[guesses(labelled).questions(np.flatnonzero(~labelled), np.ones(400))[0]] = True
    assert np.bincount(TRUTH[labelled], minlength=6).min() >= 2 > 30 * 0.02


def test_grids_with_no_labels_are_each_of_one_class():
    first, second, *_ = guesses(np.zeros(400, bool)).grids(np.arange(400))
    assert [len(set(TRUTH[grid.photos])) for grid in (first, second)] == [1, 1]
    assert len(second.photos) > 12


def test_labels_of_easy_classes_alone_vouch_for_nothing():
    easy = guesses(TRUTH < 2)
    assert (easy.estimate, easy.bar) == (None, None)


def test_a_fair_sample_sets_a_bar_that_holds_and_noise_sets_none():
    labelled = np.arange(400) < 100
    fair, noise = guesses(labelled), guesses(labelled, np.random.default_rng(1).integers(0, 6, 400))
    accepted = ~labelled & (fair.confidence >= fair.bar)
    assert accepted.sum() > 200
    assert (fair.best == TRUTH)[accepted].mean() > 0.97
    assert fair.estimate == pytest.approx((fair.best == TRUTH).mean(), abs=0.04)
    assert noise.bar is None
    assert noise.estimate < 0.3
