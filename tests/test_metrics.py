import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference

from shipsight import metrics


@pytest.mark.parametrize("seed", range(5))
def test_figures_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(4, 200, p=[0.7, 0.2, 0.05, 0.05])
    predicted = np.where(random.random(200) < 0.6, labels, random.integers(0, 5, 200))
    groups = np.arange(200)
    recall = reference.recall_score(labels, predicted, labels=range(4), average="macro")
    f1, (low, high) = metrics.macro_f1(labels, predicted, groups, 5)
    assert metrics.macro_accuracy(labels, predicted, groups)[0] == pytest.approx(recall)
    assert f1 == pytest.approx(reference.f1_score(labels, predicted, labels=range(4), average="macro"))
    assert low < f1 < high
    assert (metrics.confusion_matrix(labels, predicted, 5) == reference.confusion_matrix(labels, predicted)).all()


@pytest.mark.parametrize("right", [0, 7, 20])
def test_the_interval_is_wilsons_and_copies_do_not_narrow_it(right):
    correct = np.arange(20) < right
    expected = pytest.approx(tuple(binomtest(right, 20).proportion_ci(method="wilson")), abs=1e-6)
    assert metrics.share_with_interval(correct, np.arange(20))[1] == expected
    assert metrics.share_with_interval(correct.repeat(5), np.arange(20).repeat(5))[1] == expected


def test_the_macro_interval_covers_the_truth_on_imbalanced_classes():
    random, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [100, 20, 5])
    covered = 0
    for _ in range(400):
        truth = random.uniform([0.9, 0.6, 0.3], [1, 0.9, 0.8])
        predicted = np.where(random.random(125) < truth[labels], labels, 3)
        low, high = metrics.macro_accuracy(labels, predicted, np.arange(125))[1]
        covered += low <= truth.mean() <= high
    assert covered / 400 >= 0.93


def test_no_mistakes_in_a_few_photos_is_not_certainty():
    labels, groups = np.arange(24) % 8, np.arange(24)
    assert metrics.macro_f1(labels, labels, groups, 8)[1][0] < 0.9
    assert metrics.macro_accuracy(labels, labels, groups)[1][0] < 0.9


def test_calibration_error_matches_a_loop_over_bins():
    random = np.random.default_rng(0)
    confidence, correct = np.append(random.random(300), 1), random.random(301) < 0.6
    expected = 0
    for low in range(10):
        inside = (confidence >= low / 10) & ((confidence < (low + 1) / 10) | (low == 9))
        expected += inside.mean() * abs(confidence[inside].mean() - correct[inside].mean())
    assert metrics.calibration_error(confidence, correct) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([True] * 9 + [False])), min_size=1, max_size=80))
def test_the_trusted_confidence_is_the_lowest_that_is_right_often_enough(answers):
    confidence, correct = map(np.array, zip(*answers, strict=True))
    bars = [bar for bar in confidence if correct[confidence >= bar].sum() >= 0.8 * ((confidence >= bar).sum() + 1)]
    assert metrics.least_trusted(confidence, correct, 0.8) == min(bars, default=None)
