"""Bodies made of the second paper's branches."""

import torch
from torch import Tensor, nn

from shipsight.nn.encoders.body import Body, Features
from shipsight.nn.pooling import bilinear_pool

_CHANNELS = 512


class Bilinear(Body):
    """Pools two branches against each other, or one against itself."""

    width = _CHANNELS**2

    def __init__(self, branches: dict[str, nn.Sequential]) -> None:
        super().__init__()
        self.branches = nn.ModuleDict(branches)

    def forward(self, batch: Tensor) -> Features:
        maps = [branch(batch) for branch in self.branches.values()]
        summary = torch.cat([nn.functional.normalize(item.float().mean((2, 3)), dim=1) for item in maps], dim=1)
        return Features(bilinear_pool(maps[0], maps[-1]), summary, tuple(maps))


class Averaged(Body):
    """Averages a branch over positions, as a plain classifier does."""

    width = _CHANNELS

    def __init__(self, branches: dict[str, nn.Sequential]) -> None:
        super().__init__()
        self.branches = nn.ModuleDict(branches)

    def forward(self, batch: Tensor) -> Features:
        (branch,) = self.branches.values()
        maps = branch(batch)
        vector = maps.mean((2, 3))
        return Features(vector, vector, (maps,))
