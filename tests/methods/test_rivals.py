"""Each comparison method's defining mechanism, against a slow version or a property."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from helpers import quick_settings

import shipsight
from shipsight.fitting.pretrained import Weights
from shipsight.methods import METHODS, method_named
from shipsight.methods.rivals import cbp, dfl_cnn, fcan, lrbp, ma_cnn, mamc, part_rcnn, ra_cnn, tasn
from shipsight.nn.losses import hinge_loss


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def body_of(name, classes=3, **settings):
    method = method_named(name)
    return method.network(method.configure({"backbone": "resnet10t", "size": 96} | settings), classes, Weights()).body


@pytest.mark.parametrize("kind", [cbp.TensorSketch, cbp.RandomMaclaurin])
def test_compact_projections_estimate_the_squared_dot_product(kind):
    x = torch.rand(2, 1, 12)
    estimates = [torch.dot(*kind(12, 64)(x)) for _ in range(600)]
    assert torch.stack(estimates).mean() == pytest.approx(float(torch.dot(x[0, 0], x[1, 0]) ** 2), rel=0.08)


def test_tensor_sketch_scatters_the_outer_product():
    sketch, local, expected = cbp.TensorSketch(5, 16), torch.randn(1, 3, 5), torch.zeros(16)
    for x, i, j in itertools.product(local[0], range(5), range(5)):
        bucket = (sketch.buckets[0, i] + sketch.buckets[1, j]) % 16
        expected[bucket] += sketch.signs[0, i] * sketch.signs[1, j] * x[i] * x[j] / 3
    torch.testing.assert_close(sketch(local)[0], expected)
    assert set(sketch.state_dict()) == {"signs", "buckets"}


def test_low_rank_scores_equal_the_bilinear_form():
    classifier, maps = lrbp.LowRankClassifier(120, 2), torch.randn(1, 120, 3, 4)
    with torch.no_grad():
        classifier.initialise([((torch.randn(4, 120, 6, 6),), None)])
        classifier.factors.normal_(), classifier.bias.normal_()
    z = classifier.projection.T @ lrbp.normalised(maps)[0]
    for score, factors, bias in zip(classifier(maps)[0], classifier.factors, classifier.bias, strict=True):
        plus, minus = factors.chunk(2, dim=1)
        torch.testing.assert_close(
            score, ((plus @ plus.T - minus @ minus.T) * (z @ z.T)).sum() + bias, atol=1e-2, rtol=0
        )
    torch.testing.assert_close(classifier.projection.T @ classifier.projection, torch.eye(100), atol=1e-4, rtol=0)


def test_the_hinge_loss_by_hand():
    assert hinge_loss(torch.tensor([[0.25, -2, 1]]), torch.tensor([0])) == pytest.approx(0.75 + (0 + 2) / 2)


def test_mamc_groups_partition_the_other_features():
    groups = torch.stack(mamc.relations(torch.arange(4).repeat_interleave(2), 3))
    assert groups.sum(2).T.unique(dim=0).tolist() == [[1, 2 * 3, 2 * 2, 2 * 3 * 2]]
    assert groups.sum(0).equal(1 - torch.eye(24).long())


def test_mamc_loss_matches_a_loop():
    features, labels = F.normalize(torch.randn(6, 2, 5), dim=2), torch.tensor([4, 4, 0, 0, 2, 2])
    everything, total = list(itertools.product(range(6), range(2))), 0
    for anchor in everything:

        def dots(*kinds, anchor=anchor):
            others = [
                o for o in everything if o != anchor and (o[1] == anchor[1], labels[o[0]] == labels[anchor[0]]) in kinds
            ]
            return [float(features[anchor] @ features[other]) for other in others]

        for positives, negatives in [([(1, 1)], [(1, 0), (0, 1), (0, 0)]), ([(1, 0)], [(0, 0)]), ([(0, 1)], [(0, 0)])]:
            total += sum(math.log(1 + sum(math.exp(v - u) for v in dots(*negatives))) for u in dots(*positives))
    assert mamc.constraint_loss(features, labels) == pytest.approx(total / 12, rel=1e-4)


def test_the_ranking_loss_reaches_all_three_box_parameters():
    body = body_of("ra-cnn").eval()
    body.rank_loss(torch.randn(2, 3, 96, 96), torch.tensor([0, 1])).backward()
    assert all((proposal.layers[-1].bias.grad != 0).all() for proposal in body.proposals)


def test_the_ranking_loss_vanishes_once_each_scale_gains_enough():
    def loss(*shares):
        return ra_cnn.ranking_loss([torch.tensor([[share, 1 - share]]).log() for share in shares], torch.tensor([0]))

    assert loss(0.5, 0.56, 0.62) == 0
    assert loss(0.5, 0.52, 0.4) == pytest.approx(0.03 + 0.17)


def test_the_zoom_enlarges_its_square_and_proposals_aim_at_the_strongest_response():
    picture = torch.randn(1, 3, 40, 40)
    zoomed = ra_cnn.zoomed(picture, torch.tensor([[0.5, -0.5, 0.5]]), 20, 20)
    torch.testing.assert_close(zoomed[..., 1:-1, 1:-1], picture[..., 1:19, 21:39], atol=1e-3, rtol=0)
    maps = torch.zeros(1, 2, 5, 5)
    maps[..., :3, 2:] = 1
    assert ra_cnn.strongest_square(maps)[0].tolist() == pytest.approx([0.4, -0.4, 0.6])


def test_ma_cnn_losses_favour_compact_and_separate_parts():
    apart, together = torch.eye(9)[:2].view(1, 2, 3, 3), torch.eye(9)[[4, 4]].view(1, 2, 3, 3)
    assert ma_cnn.distance_loss(apart) == 0 < ma_cnn.distance_loss(apart + 0.1)
    assert ma_cnn.diversity_loss(together) == pytest.approx(0.98 / 9)
    assert ma_cnn.diversity_loss(apart) == pytest.approx(-0.02 / 9)


def test_ma_cnn_groups_channels_that_peak_together():
    body = body_of("ma-cnn")
    maps = torch.eye(9)[2 * (torch.arange(512) % 4)].view(1, 512, 3, 3)
    body.trunk.forward = lambda batch: (None, batch)
    body.cluster_channels([((maps,), None)])
    groups = body.membership.argmax(0).view(-1, 4)
    assert (groups == groups[0]).all()
    assert sorted(groups[0].tolist()) == [0, 1, 2, 3]


def test_a_classs_filters_move_only_its_own_side_logit():
    body = body_of("dfl-cnn").eval()
    maps = body.trunk(torch.randn(2, 3, 96, 96))
    before = body.streams(*maps)[2]
    with torch.no_grad():
        body.filters.weight[10:20] += 1
    assert (body.streams(*maps)[2] != before).any(0).tolist() == [False, True, False]
    assert {name.split(".")[0] for name, _ in body.named_parameters()} == {"trunk", "whole", "filters", "patches"}


def test_dfl_filters_start_as_detectors_of_their_own_class():
    body, labels = body_of("dfl-cnn"), torch.arange(12) % 3
    middle = 0.1 * torch.rand(12, 256, 6, 6)
    middle[torch.arange(12), labels, 2, 3] = 9
    body.trunk.forward = lambda batch: (batch, None)
    with torch.no_grad():
        body.initialise([((middle,), labels)])
    assert body.streams(middle, torch.zeros(12, 512, 1, 1))[2].argmax(1).equal(labels)
    assert dfl_cnn._strongest_patches(middle)[:, 0].argmax(1).equal(labels)


def test_uniform_attention_is_plain_resizing():
    picture = torch.randn(1, 3, 24, 36)
    resized = F.interpolate(picture, (16, 20), mode="bilinear")
    torch.testing.assert_close(tasn.attended(picture, torch.ones(1, 4, 6), 20, 16), resized, atol=1e-4, rtol=0)


def test_the_sampling_grid_is_monotone_and_densest_at_the_peak():
    (places,) = tasn.sample_places(torch.tensor([[0.0, 1, 9, 1, 0]]), 100)
    assert (places.diff() > 0).all()
    assert -0.2 < places[places.diff().argmin()] < 0.2
    assert places[0] < -0.9 < 0.9 < places[-1]


def test_trilinear_attention_matches_a_loop():
    maps = torch.rand(1, 3, 2, 2)
    x = maps[0].flatten(1)
    for channel, found in enumerate(tasn.trilinear(maps)[0].flatten(1)):
        affinity = torch.stack([((7 * x[channel]).softmax(0) * other).sum() for other in x]).softmax(0)
        torch.testing.assert_close(found, sum(share * other for share, other in zip(affinity, x, strict=True)))


def test_a_rewarded_place_becomes_likelier_and_no_reward_teaches_nothing():
    logits = torch.zeros(1, 2, 4, requires_grad=True)
    fcan.policy_loss(logits.log_softmax(2), torch.tensor([[1, 3]]), torch.tensor([[1.0, 0.0]])).backward()
    assert (-logits.grad[0, 0]).sign().tolist() == [-1, 1, -1, -1]
    assert not logits.grad[0, 1].any()


def test_a_later_glimpse_is_rewarded_only_if_it_helps():
    def earned(*leads):
        return fcan.rewards(torch.tensor([[leads, [0.0] * 3]]), torch.tensor([0]))[0].tolist()

    assert [earned(1, 1, 3), earned(3, 1, 1), earned(-3, 1, 9), earned(-3, -1, 0)] == [[1, 1], [1, 0], [0, 1], [0, 0]]


def test_a_strong_part_outside_the_object_loses_to_a_weaker_one_inside():
    detectors = part_rcnn.Detectors(torch.zeros(1, 8, 3, 3), 1)
    boxes = torch.tensor([[0, 0, 3, 6], [4, 0, 6, 2], [1, 1, 2, 2]]) / 6
    subject, outside, inside = ((detectors.proposals - box).abs().sum(1).argmin() for box in boxes)
    scores = torch.full((1, 2, len(detectors.proposals)), -9.0)
    scores[0, 0, subject], scores[0, 1, outside], scores[0, 1, inside] = 5, 5, 1
    torch.testing.assert_close(detectors.choose(scores)[0], boxes[[0, 2]])


def test_the_position_prior_decides_between_equal_parts():
    detectors = part_rcnn.Detectors(torch.zeros(1, 8, 3, 3), 1)
    marks = torch.tensor([[[0, 0, 1, 1], [0.5, 0, 1, 0.5]], [[0, 0, 1, 1], [torch.nan] * 4]])
    detectors.fit_prior([((marks,), None)])
    scores = torch.zeros(1, 2, len(detectors.proposals))
    scores[0, 0, (detectors.proposals - marks[0, 0]).abs().sum(1).argmin()] = 9
    torch.testing.assert_close(detectors.choose(scores)[0], marks[0])


def test_part_rcnn_says_what_annotations_it_has(run, drawings, tmp_path):
    with pytest.raises(shipsight.ShipsightError, match="neither boxes nor parts"):
        shipsight.train(drawings, method="part-rcnn", settings=quick_settings("part-rcnn"))
    lines = [f"{path},{path.parent.name},60,60,260,190" for path in drawings.glob("train/*/[01].jpg")]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,xmin,ymin,xmax,ymax", *lines]))
    flags = ["--method", "part-rcnn", "--backbone", "resnet18.a1_in1k", "--size", 64, "--epochs", 1, "--no-finder"]
    assert "object-only" in run("train", tmp_path / "t.csv", "--out", tmp_path / "m", *flags).err


@pytest.mark.parametrize("backbone", ["vgg11", "convnext_atto", "mobilenetv3_small_050"])
def test_other_backbones_serve_with_no_unused_weights(backbone):
    body = body_of("dfl-cnn", backbone=backbone)
    body.loss(torch.randn(2, 3, 96, 96), torch.tensor([0, 1])).backward()
    assert [name for name, weight in body.named_parameters() if weight.grad is None] == []


def test_the_presets_take_the_published_backbones():
    presets = {
        item.name: item.configure({"preset": "paper"}).backbone for item in METHODS if hasattr(item.config, "PAPER")
    }
    names = ("cbp", "mamc", "ra-cnn", "dfl-cnn")
    assert [presets[name].split(".")[0] for name in names] == ["vgg16", "resnet101", "vgg19", "resnet50"]
