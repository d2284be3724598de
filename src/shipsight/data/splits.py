"""Our own selections of examples. Each takes class indices and group numbers, and returns positions."""

from collections.abc import Sequence

import numpy as np


def hold_out(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of whole groups, about `share` of each class. Every class keeps at least half of its examples."""
    totals = np.bincount(labels)
    wanted = np.maximum(1, np.round(share * totals))
    taken = np.zeros_like(totals)
    mask = np.zeros(len(labels), bool)
    members = members_of(groups)
    for group in np.random.default_rng(seed).permutation(len(members)):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        # A group is taken if it leaves its classes, together, nearer to their share.
        gap = wanted[classes] - taken[classes]
        nearer = np.abs(gap - counts).sum() < np.abs(gap).sum() or not taken[classes].any()
        if nearer and (2 * (taken[classes] + counts) <= totals[classes]).all():
            taken[classes] += counts
            mask[members[group]] = True
    return mask


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def balanced_sample(labels: np.ndarray, size: int, most_each: float = np.inf) -> np.ndarray:
    """Up to `size` positions, taking each class's earliest examples in turn."""
    turn = np.empty(len(labels), int)
    for members in members_of(labels):
        turn[members] = np.arange(len(members))
    return np.sort(np.argsort(turn, kind="stable")[: min(size, (turn < most_each).sum())])


def learnable_without_group(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mask of the examples whose class still exists when their group is left out."""
    return groups_per_class(labels, groups)[labels] > 1


def groups_per_class(labels: np.ndarray, groups: np.ndarray, classes: int = 0) -> np.ndarray:
    return np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0], minlength=classes)


def outside_groups_of(chosen: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mask of the examples that share no group with a chosen one."""
    return ~np.isin(groups, groups[chosen])


def evenly[Item](items: Sequence[Item], most: int) -> list[Item]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
