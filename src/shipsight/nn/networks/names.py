"""Compares a picture with the class names."""

from torch import Tensor

from shipsight.nn.encoders.siglip import SiglipEncoder
from shipsight.nn.heads import NameHead
from shipsight.nn.networks.base import Network, Output
from shipsight.nn.patches import planar, whole_frames


class NamesNetwork(Network):
    working_side = 448

    def __init__(self, encoder: SiglipEncoder, head: NameHead) -> None:
        super().__init__(encoder.vit)
        self.encoder, self.head = encoder, head

    def forward(self, images: list[Tensor]) -> Output:
        embedding = self.encoder(list(map(planar, images)), whole_frames(images)).summary
        return Output(self.head(embedding), embedding)
