"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal, which learns much more in few steps.

torch's own takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW

_MOMENTUM = 0.9
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_ADAM_RMS = 0.2  # Updates are scaled to Adam's usual size, so that the two can share a rate.
_LEAST_CHANNELS = 8


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(AdamW):
    """Biases, depthwise filters and the first and last layers are left to AdamW."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None or weight.ndim < 2 or min(weight.shape[:2]) < _LEAST_CHANNELS:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.mul_(_MOMENTUM).add_(weight.grad)
                update = orthogonalised(weight.grad.add(momentum, alpha=_MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * _ADAM_RMS * max(update.shape) ** 0.5)
                weight.grad = None
        return super().step(closure)
