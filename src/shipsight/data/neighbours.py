"""Nearest neighbours among sketches, in time that grows little faster than their number."""

import numpy as np

# A k-d tree is quick only in a few dimensions. The leading principal axes shortlist, and whole sketches decide.
_AXES, _SHORTLIST = 8, 16
_CHUNK = 10_000


def nearest(points: np.ndarray, queries: np.ndarray, within: float) -> tuple[np.ndarray, np.ndarray]:
    """queries × a few: distances in rising order, infinite past `within`, and the points that they are to."""
    from scipy.spatial import KDTree  # Predicting shouldn't wait for it.

    if not len(points) or not len(queries):
        return np.full((len(queries), 1), np.inf), np.zeros((len(queries), 1), int)
    centred = (points - points.mean(0)).astype(float)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -_AXES:]
    bounds, places = KDTree(points @ axes).query(queries @ axes, _SHORTLIST, eps=1, distance_upper_bound=2 * within)
    places, distances = places.clip(max=len(points) - 1), np.empty(places.shape)
    for part in (slice(start, start + _CHUNK) for start in range(0, len(queries), _CHUNK)):
        distances[part] = np.linalg.norm(points[places[part]] - queries[part, None], axis=2)
    distances[np.isinf(bounds) | (distances > within)] = np.inf
    order = distances.argsort(1, kind="stable")
    return np.take_along_axis(distances, order, 1), np.take_along_axis(places, order, 1)
