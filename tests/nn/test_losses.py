import math

import pytest
import torch
import torch.nn.functional as F

from shipsight.nn.heads import MARGINS, Head
from shipsight.nn.losses import n_pair_loss


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def true_logit(loss, angle, step):
    if loss == "am-softmax":
        return 30 * (math.cos(angle) - 0.5)
    if loss == "cosface":
        return 64 * (math.cos(angle) - 0.4)
    if loss == "arcface":
        return 64 * (math.cos(angle + 0.5) if angle <= math.pi - 0.5 else math.cos(angle) - 0.5 * math.sin(0.5))
    turns, weight = math.floor(4 * angle / math.pi), max(5, 1500 / (1 + 0.1 * step))
    return 30 * (weight * math.cos(angle) + (-1) ** turns * math.cos(4 * angle) - 2 * turns) / (1 + weight)


@pytest.mark.parametrize("step", [0, 500, 10_000])
@pytest.mark.parametrize("loss", MARGINS)
def test_margin_losses_match_a_loop(loss, step):
    head, vectors, labels = Head(2, 4, loss), torch.randn(40, 2), torch.arange(40) % 4
    expected = 0
    for vector, label in zip(vectors, labels, strict=True):
        cosines = [float(vector @ row / vector.norm() / row.norm()) for row in head.linear.weight.detach()]
        logits = [MARGINS[loss].scale * cosine for cosine in cosines]
        assert head(vector[None])[0].tolist() == pytest.approx(logits, abs=1e-4)
        logits[label] = true_logit(loss, math.acos(max(-1, min(1, cosines[label]))), step)
        expected += (math.log(sum(map(math.exp, logits))) - logits[label]) / 40
    assert head.loss(vectors, labels, step).item() == pytest.approx(expected, rel=1e-3)


def test_smoothing_spreads_a_share_of_the_target_over_all_classes():
    head, vectors, labels = Head(8, 4, "softmax", smoothing=0.2), torch.randn(6, 8), torch.arange(6) % 4
    expected = -((0.8 * F.one_hot(labels) + 0.05) * head(vectors).log_softmax(1)).sum(1).mean()
    torch.testing.assert_close(head.loss(vectors, labels, 0), expected)


def test_am_softmax_with_no_margin_is_scaled_cosine_cross_entropy():
    head, vectors, labels = Head(8, 4, "am-softmax", margin=0), torch.randn(6, 8), torch.arange(6) % 4
    cosines = F.cosine_similarity(vectors[:, None], head.linear.weight, dim=2)
    torch.testing.assert_close(head.loss(vectors, labels, 0), F.cross_entropy(30 * cosines, labels))


@pytest.mark.parametrize("loss", MARGINS)
def test_the_true_logit_never_rises_with_the_angle_and_has_finite_slope(loss):
    cosine = torch.linspace(0, math.pi, 721, dtype=torch.float64).cos().requires_grad_()
    logit = MARGINS[loss].apply(cosine, MARGINS[loss].size, 10_000)
    logit.sum().backward()
    assert (logit.diff() <= 1e-9).all()
    assert cosine.grad.isfinite().all()


def test_n_pair_matches_the_papers_sum():
    anchors, positives = torch.randn(2, 5, 7)
    rivals = [
        sum(math.exp(f @ p - f @ positives[i]) for j, p in enumerate(positives) if j != i)
        for i, f in enumerate(anchors)
    ]
    size = sum(float(row @ row) for row in (*anchors, *positives)) / 5
    expected = sum(math.log(1 + total) for total in rivals) / 5 + 0.0005 * size
    assert n_pair_loss(anchors, positives).item() == pytest.approx(expected, rel=1e-5)


def test_identical_embeddings_cost_log_n():
    same = F.normalize(torch.ones(8, 4), dim=1)
    assert n_pair_loss(same, same).item() == pytest.approx(math.log(8) + 2 * 0.0005, rel=1e-5)


def test_n_pair_joins_cross_entropy_at_half_weight():
    head, vectors, labels = Head(8, 3, "n-pair"), torch.randn(6, 8), torch.tensor([2, 2, 0, 0, 1, 1])
    pairs = n_pair_loss(head.projection(vectors[[0, 2, 4]]), head.projection(vectors[[1, 3, 5]]))
    torch.testing.assert_close(head.loss(vectors, labels, 0), F.cross_entropy(head(vectors), labels) + 0.5 * pairs)
