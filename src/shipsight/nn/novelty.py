"""How much of an embedding the training photos leave unexplained: a Gaussian process's predictive variance."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NOISE = 0.03


class Novelty(nn.Module):
    centre: Tensor
    memory: Tensor
    inverse: Tensor
    gist: Tensor

    def __init__(self, centre: Tensor, memory: Tensor, inverse: Tensor, gist: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("memory", memory)  # photos × width, centred and of unit length
        self.register_buffer("inverse", inverse)  # of their kernel plus noise
        self.register_buffer("gist", gist)  # 1 for the features that distance is measured in

    @classmethod
    def remembering(cls, embeddings: Tensor, gist: slice = slice(None)) -> "Novelty":
        centre = embeddings.float().mean(0)
        memory = F.normalize(embeddings.float() - centre, dim=1)
        kernel = memory.double() @ memory.double().T + 1 + NOISE * torch.eye(len(memory))
        mask = torch.zeros_like(centre)
        mask[gist] = 1
        return cls(centre, memory, torch.linalg.inv(kernel).float().contiguous(), mask)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The unexplained variance of each embedding's direction, and its distance from the centre."""
        variance, distance, _ = self._measure(embeddings)
        return variance, distance

    def similarity(self, embeddings: Tensor) -> Tensor:
        """The cosine with each remembered photo."""
        return F.normalize(embeddings.float() - self.centre, dim=1) @ self.memory.T

    def without_own_group(self, embeddings: Tensor, groups: Tensor, remembered: Tensor) -> tuple[Tensor, Tensor]:
        """The same, had no photo of each embedding's group been remembered. `remembered` are the memory's groups."""
        variance, distance, similarity = self._measure(embeddings)
        weights = similarity.double() @ self.inverse.double()
        for group in remembered.unique():
            own, forgotten = groups == group, remembered == group
            lost = weights[own][:, forgotten]
            block = self.inverse[forgotten][:, forgotten].double()
            variance[own] += (torch.linalg.solve(block, lost.T).T * lost).sum(1).float()
            # The group pulled the centre towards itself by its share of the photos.
            distance[own] *= len(remembered) / (~forgotten).sum().clamp(min=1)
        return variance, distance

    def _measure(self, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The 1 is an intercept. Without it, the other centred photos would explain a left-out one exactly.
        similarity = self.similarity(embeddings) + 1
        variance = 2 - ((similarity @ self.inverse) * similarity).sum(1)
        return variance, ((embeddings.float() - self.centre) * self.gist).norm(dim=1), similarity
