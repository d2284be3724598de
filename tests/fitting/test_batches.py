import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as reference
from hypothesis import given
from hypothesis import strategies as st

from shipsight.fitting.augment import augment
from shipsight.fitting.gradient.optimizers import rate_at
from shipsight.fitting.gradient.sampling import BalancedSampler, PairSampler

class_sizes = st.lists(st.integers(1, 9), min_size=2, max_size=12)


@given(class_sizes, st.integers(0, 10**6))
def test_pairs_are_of_distinct_classes_and_distinct_photos(sizes, number):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    anchors, positives = PairSampler(labels, 16, (0,))(number).reshape(-1, 2).T
    assert (labels[anchors] == labels[positives]).all()
    assert len(set(labels[anchors])) == len(anchors) == min(8, len(sizes))
    assert ((anchors != positives) == (np.array(sizes)[labels[anchors]] > 1)).all()


@given(class_sizes, st.integers(2, 9))
def test_batches_are_full_even_over_classes_and_photos_and_can_be_drawn_out_of_order(sizes, batch_size):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    sampler = BalancedSampler(labels, batch_size, (0,))
    batches = np.array([sampler(number) for number in range(5 * len(sizes))])
    uses = np.bincount(batches.ravel(), minlength=len(labels))
    assert set(np.bincount(labels, uses)) == {5 * batch_size}
    assert all(np.ptp(uses[labels == label]) <= 1 for label in range(len(sizes)))
    assert (BalancedSampler(labels, batch_size, (0,))(7) == batches[7]).all()


def test_offline_augmentation_draws_from_the_six_stated_copies():
    coarse = 60 + 100 * torch.rand(1, 3, 4, 8, generator=torch.Generator().manual_seed(0))
    picture = torch.nn.functional.interpolate(coarse, (48, 96), mode="bilinear")[0]
    turned = [reference.rotate(picture, angle, reference.InterpolationMode.BILINEAR) for angle in (15, -15)]
    contrasted = picture.mean() + 1.3 * (picture - picture.mean())
    copies = torch.stack([picture, *turned, picture.flip(2), contrasted, picture * 1.3])
    drawn = augment(picture.expand(60, -1, -1, -1), "offline", np.random.default_rng(0))
    gaps, nearest = (drawn[:, None] - copies)[..., 12:36, 24:72].abs().amax((2, 3, 4)).min(1)
    assert gaps.max() < 0.1
    assert set(nearest.tolist()) == set(range(6))


def test_online_augmentation_differs_between_examples_and_repeats_with_the_seed():
    pictures = (255 * torch.rand(1, 3, 32, 32)).expand(8, -1, -1, -1)
    first, again = (augment(pictures, "online", np.random.default_rng(1)) for _ in range(2))
    assert torch.equal(first, again)
    assert len(first.unique(dim=0)) == 8


def test_the_stepped_schedule_is_the_papers():
    rates = [1e-2 * rate_at(step / 40_000, "stepped") for step in (0, 19_999, 20_000, 29_999, 30_000, 39_999)]
    assert rates == pytest.approx([1e-2, 1e-2, 1e-3, 1e-3, 1e-4, 1e-4])
