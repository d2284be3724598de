"""Pairs of linked examples, and the sets that they join."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Pair = tuple[int, int]


def components(pairs: list[Pair] | np.ndarray, size: int) -> np.ndarray:
    first, second = np.array(pairs, int).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(first)), (first, second)), (size, size)), directed=False)[1]


def sharing(keys: Iterable[Hashable | None]) -> Iterator[Pair]:
    first: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if key is not None and first.setdefault(key, index) != index:
            yield first[key], index
