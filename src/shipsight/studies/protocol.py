"""The first paper's protocol: stratified 8:2 splits of whole groups, and a test set with equal class counts."""

from dataclasses import dataclass, replace

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.core.progress import Progress
from shipsight.core.words import count, some
from shipsight.data.examples import Dataset, Example
from shipsight.data.fingerprints import fingerprint_some
from shipsight.data.groups import Grouping, content_order, renumbered
from shipsight.data.splits import balanced_sample, hold_out
from shipsight.studies.declaration import Arm

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Pool:
    """Every photo, in an order that depends on content alone."""

    examples: list[Example]
    digests: list[str]
    labels: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, progress: Progress) -> Pool:
        fingerprints = fingerprint_some(dataset, progress)
        order = content_order(dataset.examples, fingerprints)
        groups = renumbered(Grouping.of(dataset.examples, fingerprints).groups[order])
        examples = [replace(dataset.examples[at], group=str(group)) for at, group in zip(order, groups, strict=True)]
        labels = np.unique([example.label for example in examples], return_inverse=True)[1]
        return cls(examples, [fingerprints[at].digest for at in order], labels, np.array(groups))

    @property
    def classes(self) -> list[str]:
        return sorted({example.label for example in self.examples})

    def dataset(self, **splits: np.ndarray) -> Dataset:
        return Dataset([replace(self.examples[at], split=split) for split in splits for at in splits[split]])  # type: ignore[arg-type]


@dataclass(frozen=True)
class Split:
    """Positions in the pool. `train` is shuffled, so its first photos are a random draw."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    def train_for(self, arm: Arm, labels: np.ndarray) -> np.ndarray:
        """A smaller draw lies within a larger one, so that they differ only in size."""
        if arm.photos and arm.photos > len(self.train):
            raise ShipsightError(f"it needs {arm.photos:,} training photos, and the split has {len(self.train):,}")
        if arm.photos_per_class and arm.photos_per_class > np.bincount(labels[self.train]).max():
            raise ShipsightError(f"no class has {arm.photos_per_class:,} training photos")
        return self.train[
            balanced_sample(labels[self.train], arm.photos or len(self.train), arm.photos_per_class or np.inf)
        ]


def random_split(labels: np.ndarray, groups: np.ndarray, seed: int) -> Split:
    held = hold_out(labels, groups, TEST_SHARE, seed)
    if not held.any():
        raise ShipsightError("there are too few independent photos to hold any out for testing")
    random = np.random.default_rng(seed)
    train, test = (random.permutation(np.flatnonzero(mask)) for mask in (~held, held))
    fewest = int(np.unique(labels[test], return_counts=True)[1].min())
    return Split(train, train[:0], test[balanced_sample(labels[test], len(test), fewest)])


def given_split(pool: Pool, seed: int) -> Split:
    """The data's own. Training photos that share a group with a held-out one are dropped."""
    names = np.array([example.split or "train" for example in pool.examples])
    if "test" not in names or "train" not in names:
        raise ShipsightError("--own-split needs data with a train split and a test split")
    free = ~np.isin(pool.groups, pool.groups[names == "test"])
    train = np.random.default_rng(seed).permutation(np.flatnonzero((names == "train") & free))
    return Split(train, np.flatnonzero((names == "val") & free), np.flatnonzero(names == "test"))


def describe(pool: Pool, splits: list[Split], own: bool) -> str:
    first = splits[0]
    how = "The data's own split" if own else "Stratified 8:2 splits of whole groups, with a balanced test set"
    text = f"{how}: {count(len(first.train), 'training photo')} and {count(len(first.test), 'test photo')}"
    untested = {example.label for example in pool.examples} - {pool.examples[at].label for at in first.test}
    lacking = f" No photo of {some(sorted(untested))} is tested." if untested else ""
    return f"{text} in the first of {count(len(splits), 'repeat')}. Every arm gets the same splits.{lacking}"
