"""k-means, for the methods that start from it."""

import warnings

import torch
from torch import Tensor


def k_means(points: Tensor, clusters: int) -> tuple[Tensor, Tensor]:
    """The centres, and each point's cluster. With too few distinct points, some centres repeat."""
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # An empty cluster keeps its first centre, which is fine here.
        centres, members = kmeans2(points.detach().cpu().double().numpy(), clusters, minit="++", seed=0)
    return torch.from_numpy(centres).float(), torch.from_numpy(members).long()
