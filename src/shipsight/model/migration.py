"""Brings the tensors of an older model file to today's names and layout. Its answers don't change."""

import torch
from torch import Tensor

# By method, the start of each name up to format version 2, and what it is now. The tuned methods' never changed.
_RENAMED = {
    "zoom-bilinear": {
        "network.backbone.": "network.encoders.locator.encoder.",
        "network.pooling.": "network.poolings.0.covariance.",
        "network.tower.": "network.encoders.followers.0.encoder.",
        "network.tower_pooling.": "network.poolings.1.covariance.",
        "network.balance": "network.poolings.1.scale",
        "network.names": "network.name_prior.head.names",
        "network.trust": "network.name_prior.weight",
    },
    "mobile": {
        "network.body.": "network.encoder.stages.",
        "network.subject.": "network.attention.linear.",
        "network.gist_weight": "network.generic_weight",
    },
    "names": {"network.tower.": "network.encoder.", "network.names": "network.head.names"},
}
_ADDED_AS_ONE = {"zoom-bilinear": ["network.poolings.0.scale"], "mobile": ["network.generic_weight"]}


def migrate(tensors: dict[str, Tensor], method: str, version: int) -> dict[str, Tensor]:
    if version >= 3:
        return tensors
    renamed = _RENAMED.get(method, {}) | {"novelty.gist": "novelty.generic"}

    def name_today(name: str) -> str:
        return next((new + name.removeprefix(old) for old, new in renamed.items() if name.startswith(old)), name)

    added = {name: torch.ones(()) for name in _ADDED_AS_ONE.get(method, [])}
    tensors = added | {name_today(name): tensor for name, tensor in tensors.items()}
    if version == 1:
        # A mask marked the generic features. In a model from names it marked none, and one is too few to count.
        mask = tensors["novelty.generic"]
        tensors["novelty.generic"] = mask.nonzero()[:, 0] if mask.any() else torch.zeros(1).long()
        # Distance was from the centre, which is what a basis that explains nothing gives.
        tensors["novelty.basis"] = torch.zeros(1, len(tensors["novelty.generic"]))
    return tensors
