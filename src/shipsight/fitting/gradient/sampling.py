"""Which examples make up each batch. A batch depends only on the seed and its number, so runs resume exactly."""

from functools import lru_cache

import numpy as np

from shipsight.data.splits import members_of


class BalancedSampler:
    """Takes the classes in shuffled rounds, and each class's examples in shuffled passes."""

    def __init__(self, labels: np.ndarray, batch_size: int, seed: tuple[int, ...]) -> None:
        self.batch_size = batch_size
        self._members, self._seed = members_of(labels), seed
        self._shuffled = lru_cache(2 * len(self._members) + 2)(self._shuffle)

    def __call__(self, number: int) -> np.ndarray:
        return np.array([self._at(number * self.batch_size + place) for place in range(self.batch_size)])

    def _at(self, position: int) -> int:
        classes = len(self._members)
        turn = position // classes
        label = self._shuffled(classes, classes, turn)[position % classes]
        members = self._members[label]
        return members[self._shuffled(len(members), label, turn // len(members))[turn % len(members)]]

    def _shuffle(self, size: int, *key: int) -> np.ndarray:
        return np.random.default_rng([*self._seed, *key]).permutation(size)


class PairSampler:
    """An anchor and a positive from each of several distinct classes. A lone example pairs with itself."""

    def __init__(self, labels: np.ndarray, batch_size: int, seed: tuple[int, ...]) -> None:
        self._members, self._seed = members_of(labels), seed
        self.batch_size = 2 * min(max(2, batch_size // 2), len(self._members))

    def __call__(self, number: int) -> np.ndarray:
        random = np.random.default_rng([*self._seed, number])
        classes = [self._members[label] for label in random.permutation(len(self._members))[: self.batch_size // 2]]
        return np.concatenate([random.choice(members, 2, replace=len(members) < 2) for members in classes])
