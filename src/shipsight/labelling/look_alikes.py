"""Gathers photos that are likely all of one class, for a person to confirm at once."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from shipsight.data.splits import evenly

GRID = 24

_MOST_WAITING, _MOST_LABELLED, _CLUSTERS = 800, 1500, 10
_NEIGHBOURS, _DENSITY_NEIGHBOURS = 2, 8
_CLEAR_MARGIN, _ALIKE = 0.15, 0.6


class Grid(NamedTuple):
    label: int  # -1 for a cluster that no class claims
    photos: np.ndarray


def look_alikes(
    directions: np.ndarray, labels: np.ndarray, guesses: np.ndarray, margins: np.ndarray, waiting: np.ndarray
) -> list[Grid]:
    """The largest first. A classifier also names what it has never seen, so a photo's neighbours must agree."""
    if not len(waiting):
        return []
    waiting = np.array(evenly(waiting.tolist(), _MOST_WAITING))
    photos = np.r_[waiting, evenly(np.flatnonzero(labels >= 0).tolist(), _MOST_LABELLED)].astype(int)
    units = directions[photos] / np.linalg.norm(directions[photos], axis=1, keepdims=True).clip(min=1e-9)
    cosines = units[: len(waiting)] @ units.T
    np.fill_diagonal(cosines, -1)
    neighbours, best = photos[np.argsort(-cosines, axis=1)[:, :_NEIGHBOURS]], guesses[waiting]
    agreeing = (labels[neighbours] == best[:, None]) & (best[:, None] >= 0)

    is_clear = (margins[waiting] >= _CLEAR_MARGIN) & (agreeing.mean(1) >= 0.5)
    clear = waiting[is_clear][np.argsort(-margins[waiting[is_clear]], kind="stable")]
    grids = [Grid(int(label), clear[guesses[clear] == label][:GRID]) for label in np.unique(guesses[clear])]
    for members in islice(_clusters(cosines, np.flatnonzero(~is_clear)), _CLUSTERS):
        label = int(np.bincount(best[members] + 1).argmax()) - 1
        members = members[best[members] == label]
        held = (agreeing[members] | np.isin(neighbours[members], waiting[members])).mean(1) >= 0.5
        grids.append(Grid(label, waiting[members[held] if held.any() else members[:1]]))
    return sorted(grids, key=lambda grid: -len(grid.photos))


def _clusters(cosines: np.ndarray, places: np.ndarray) -> Iterator[np.ndarray]:
    """Each is the photo that has the nearest neighbours, and then those."""
    while len(places):
        among = cosines[places][:, places]
        density = np.sort(among.clip(min=0), axis=1)[:, -_DENSITY_NEIGHBOURS:].sum(1) / _DENSITY_NEIGHBOURS
        seed = density.argmax()
        nearest = np.argsort(-among[seed], kind="stable")[: GRID - 1]
        members = places[np.r_[seed, nearest[among[seed, nearest] > _ALIKE * density[seed]]]]
        yield members
        places = np.setdiff1d(places, members)
