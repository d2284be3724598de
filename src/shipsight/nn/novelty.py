"""How much of an embedding the training photos leave unexplained, by Gaussian processes with linear kernels."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

NOISE = 0.03


class Unexplained(NamedTuple):
    variance: Tensor  # of the whole embedding's direction
    distance: Tensor  # of the generic features, from the space that the training photos' span
    cosine: Tensor  # of the generic features with their mean


class Novelty(nn.Module):
    centre: Tensor
    memory: Tensor
    inverse: Tensor
    generic: Tensor
    basis: Tensor

    def __init__(self, centre: Tensor, memory: Tensor, inverse: Tensor, generic: Tensor, basis: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("memory", memory)  # photos × width, centred and of unit length
        self.register_buffer("inverse", inverse)  # of their kernel plus noise
        self.register_buffer("generic", generic)  # the positions of the features that distance is measured in
        self.register_buffer("basis", basis)  # their principal axes, each as long as the share that it explains

    @classmethod
    def remembering(cls, embeddings: Tensor, generic: slice = slice(None), centre: Tensor | None = None) -> Novelty:
        centre = embeddings.float().mean(0) if centre is None else centre
        centred, places = embeddings.float() - centre, torch.arange(len(centre))[generic].clone()
        memory = F.normalize(centred, dim=1)
        _, lengths, axes = torch.linalg.svd(
            centred[:, generic].double() / _spread(centred[:, generic]), full_matrices=False
        )
        basis = axes * (lengths / (lengths.square() + NOISE).sqrt())[:, None]
        return cls(centre, memory, _inverse_kernel(memory).float().contiguous(), places, basis.float().contiguous())

    def forward(self, embeddings: Tensor) -> Unexplained:
        # The 1 is an intercept. Without it, the other centred photos would explain a left-out one exactly.
        similarity = self.similarity(embeddings) + 1
        variance = 2 - ((similarity @ self.inverse) * similarity).sum(1)
        features, middle = embeddings.float().index_select(1, self.generic), self.centre.index_select(0, self.generic)
        explained = ((features - middle) @ self.basis.T).square().sum(1)
        distance = ((features - middle).square().sum(1) - explained).clamp(min=0).sqrt()
        return Unexplained(variance, distance, self._cosine(embeddings))

    def similarity(self, embeddings: Tensor) -> Tensor:
        """The cosine with each remembered photo."""
        return self.directions(embeddings) @ self.memory.T

    def directions(self, embeddings: Tensor) -> Tensor:
        # A file of format version 1 may remember only the first part of today's embedding.
        return F.normalize(embeddings[:, : self.centre.shape[0]].float() - self.centre, dim=1)

    def without_own_group(
        self, embeddings: Tensor, groups: np.ndarray, remembered: Tensor, remembered_groups: np.ndarray
    ) -> Unexplained:
        """The same, had no photo of each embedding's group been among the `remembered` embeddings."""
        variance = _variance_without_own_group(self.directions(embeddings), groups, self.memory, remembered_groups)
        features, known = ((part.float() - self.centre)[:, self.generic] for part in (embeddings, remembered))
        spread = _spread(known)
        residual = _variance_without_own_group(features / spread, groups, known / spread, remembered_groups)
        return Unexplained(variance, spread * residual.clamp(min=0).sqrt(), self._cosine(embeddings))

    def _cosine(self, embeddings: Tensor) -> Tensor:
        features, middle = (part.float().index_select(1, self.generic) for part in (embeddings, self.centre[None]))
        return (F.normalize(features, dim=1) * F.normalize(middle, dim=1)).sum(1)


def _spread(centred: Tensor) -> float:
    return max(float(centred.square().sum(1).mean().sqrt()), 1e-6)


def _inverse_kernel(rows: Tensor) -> Tensor:
    return torch.linalg.inv(rows.double() @ rows.double().T + 1 + NOISE * torch.eye(len(rows)))


def _variance_without_own_group(rows: Tensor, groups: np.ndarray, known: Tensor, known_groups: np.ndarray) -> Tensor:
    inverse, kernel = _inverse_kernel(known), (rows @ known.T).double() + 1
    weights = kernel @ inverse
    variance = rows.square().sum(1) + 1 - (weights * kernel).sum(1)
    for group in np.intersect1d(groups, known_groups):
        own, forgotten = groups == group, known_groups == group
        lost = weights[own][:, forgotten]
        variance[own] += (torch.linalg.solve(inverse[forgotten][:, forgotten], lost.T).T * lost).sum(1)
    return variance.float()
