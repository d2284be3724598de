"""A network that squeezes the whole picture to one size, and runs a body and a head on it."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.nn.head import Head
from shipsight.nn.network import Network, Output, cast_matrices, mixed_precision
from shipsight.nn.patches import cut


class Features(NamedTuple):
    vector: Tensor  # batch × width, for the head
    summary: Tensor  # batch × a few thousand at most, for novelty


class Body(nn.Module):
    """Maps a normalised batch to `Features`."""

    width: int


class Classifier(Network):
    def __init__(self, body: Body, head: Head, size: tuple[int, int], backbone: Any) -> None:
        """`size` is width and height. `backbone` is the timm model whose pixel statistics the body expects."""
        super().__init__(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        self.body = body.to(memory_format=torch.channels_last)
        self.head = head
        self.size = size
        self.working_side = 2 * max(size)
        self.precision = torch.float32

    def use_precision(self, dtype: torch.dtype) -> None:
        cast_matrices(self.body, dtype)
        self.precision = dtype

    def forward(self, images: list[Tensor]) -> Output:
        with mixed_precision(self.mean.device, self.precision):
            return self.classify(self.prepare(torch.stack([self.resize(image) for image in images])))

    def resize(self, image: Tensor) -> Tensor:
        """height × width × 3 in, 3 × height × width out. Nothing is cropped: a hull's ends tell types apart."""
        picture = image.permute(2, 0, 1).contiguous().float()
        whole = torch.stack([picture.new_full((), edge) for edge in (0, 0, picture.shape[2], picture.shape[1])])
        return cut(picture, whole[None], self.size[1], self.size[0])[0]

    def prepare(self, pixels: Tensor) -> Tensor:
        return self.normalise(pixels).contiguous(memory_format=torch.channels_last)

    def classify(self, batch: Tensor) -> Output:
        features = self.body(batch)
        return Output(self.head(features.vector), F.normalize(features.summary.float(), dim=1))
