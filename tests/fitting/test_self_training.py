from dataclasses import replace

import numpy as np
import pytest
import torch

from shipsight.fitting.closed_form.self_training import _Inverse, self_train
from shipsight.fitting.job import Sample

CLASSES = 4


def clouds(each, seed):
    centres = np.random.default_rng(0).normal(size=(CLASSES, 300))
    labels = np.repeat(range(CLASSES), each)
    return torch.tensor(
        centres[labels] + 3.3 * np.random.default_rng(seed).normal(size=(len(labels), 300))
    ).float(), labels


def fit(features, labels, pool):
    samples = [Sample(None, label, at, at, "") for at, label in enumerate(labels)]
    return self_train(features, samples, pool, torch.zeros(len(pool), CLASSES))


def test_leaving_rows_out_is_inverting_without_them():
    rows = torch.randn(12, 30, dtype=torch.float64, generator=torch.manual_seed(0))
    kernel, weights, kept = rows @ rows.T, torch.linspace(0.5, 2, 12).double(), torch.arange(12) % 4 > 0
    quick, slow = _Inverse.of(kernel, weights).without(~kept), _Inverse.of(kernel[kept][:, kept], weights[kept])
    assert torch.allclose((quick @ rows)[kept], slow @ rows[kept])
    assert torch.allclose(quick.diagonal()[kept], slow.diagonal())
    assert (quick @ rows)[~kept].abs().max() < 1e-9


def test_unlabelled_photos_help():
    (features, labels), (new, truth) = clouds(2, 1), clouds(200, 3)
    alone, aided = (fit(features, labels, clouds([each, each, each // 2, each // 4], 2)[0]) for each in (1, 120))
    before, after = (np.mean((new @ item.weight.T + item.bias).argmax(1).numpy() == truth) for item in (alone, aided))
    assert after > before + 0.05


def test_a_left_out_label_has_no_hand_in_its_own_score():
    (features, labels), (pool, _) = clouds(5, 1), clouds(30, 2)
    samples = [Sample(None, label, at, at, "") for at, label in enumerate(labels)]
    # The first two classes trade their first photos, which share a fold, so that all else stays as it was.
    for at in (0, 5):
        samples[at] = replace(samples[at], group=0, burst=0)
    traded = [replace(item, label=1 - item.label) if item.group == 0 else item for item in samples]
    first, second = (self_train(features, each, pool, torch.zeros(len(pool), CLASSES)) for each in (samples, traded))
    assert first.held_out_logits[[0, 5]] == pytest.approx(second.held_out_logits[[0, 5]], abs=1e-4)
    assert not torch.allclose(first.held_out_logits[1], second.held_out_logits[1], atol=1e-3)
