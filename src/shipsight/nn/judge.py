"""Tells a target from the finder's false alarms, by the recogniser's embedding of its crop."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_PENALTY = 0.3
# Real targets score around 1 and false alarms around 0. Only real doubt lowers a score.
_NO_DOUBT, _LEAST = 0.7, 0.05


class Judge(nn.Module):
    """It takes embeddings that are centred and of unit length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 1)

    @classmethod
    def fitted(cls, targets: Tensor, false_alarms: Tensor) -> Judge:
        """By ridge regression."""
        rows = F.pad(torch.cat([targets, false_alarms]).cpu().double(), (0, 1), value=1)
        is_target = (torch.arange(len(rows)) < len(targets)).double()
        solution = rows.T @ torch.linalg.solve(rows @ rows.T + _PENALTY * torch.eye(len(rows)), is_target)
        judge = cls(targets.shape[1])
        judge.linear.load_state_dict({"weight": solution[None, :-1], "bias": solution[-1:]})
        return judge.requires_grad_(False).to(targets.device)

    def forward(self, directions: Tensor) -> Tensor:
        """The factor on each one's detection score."""
        return (self.linear(directions)[:, 0] / _NO_DOUBT).clamp(_LEAST, 1.0)
