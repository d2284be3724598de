"""Brings the tensors of a model file of format version 1 to today's layout. Its answers don't change."""

import torch
from torch import Tensor

from shipsight.nn.mobile import MobileNetwork
from shipsight.nn.network import Network


def from_version_1(tensors: dict[str, Tensor], network: Network) -> dict[str, Tensor]:
    # Distance was from the centre, which is what a basis that explains nothing gives. A mask marked the gist.
    # In a model from names it marked nothing, and one feature is far too little to make a distance count.
    gist = tensors["novelty.gist"].nonzero()[:, 0] if tensors["novelty.gist"].any() else torch.zeros(1).long()
    changed = {"novelty.gist": gist, "novelty.basis": torch.zeros(1, len(gist))}
    if isinstance(network, MobileNetwork):
        changed["network.gist_weight"] = torch.ones(())
    return tensors | changed
