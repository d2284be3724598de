"""How much of an embedding the training photos leave unexplained: a Gaussian process's predictive variance."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NOISE = 0.03


class Novelty(nn.Module):
    centre: Tensor
    memory: Tensor
    inverse: Tensor

    def __init__(self, centre: Tensor, memory: Tensor, inverse: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("memory", memory)  # photos × width, centred and of unit length
        self.register_buffer("inverse", inverse)  # of their kernel plus noise

    @classmethod
    def remembering(cls, embeddings: Tensor) -> "Novelty":
        centre = embeddings.float().mean(0)
        memory = F.normalize(embeddings.float() - centre, dim=1)
        kernel = memory.double() @ memory.double().T + 1 + NOISE * torch.eye(len(memory))
        return cls(centre, memory, torch.linalg.inv(kernel).float())

    def forward(self, embeddings: Tensor) -> Tensor:
        similarity = self._kernel(embeddings)
        return 2 - ((similarity @ self.inverse) * similarity).sum(1)

    def without_own_group(self, embeddings: Tensor, groups: Tensor, remembered_groups: Tensor) -> Tensor:
        """Each embedding's novelty had no photo of its group been remembered."""
        novelty = self(embeddings)
        weights = self._kernel(embeddings).double() @ self.inverse.double()
        for group in remembered_groups.unique():
            own, forgotten = groups == group, remembered_groups == group
            lost = weights[own][:, forgotten]
            block = self.inverse[forgotten][:, forgotten].double()
            novelty[own] += (torch.linalg.solve(block, lost.T).T * lost).sum(1).float()
        return novelty

    def _kernel(self, embeddings: Tensor) -> Tensor:
        # The 1 is an intercept. Without it, the other centred photos would explain a left-out one exactly.
        return F.normalize(embeddings.float() - self.centre, dim=1) @ self.memory.T + 1
