"""What a runtime needs to know of an encoder."""

import torch
from torch import nn


class Encoder(nn.Module):
    """Does nearly all of a network's arithmetic, so it is what runs in lower precision and what gets quantised."""

    def set_precision(self, dtype: torch.dtype) -> None:
        """An encoder that doesn't override this stays in float32."""


def encoders_in(network: nn.Module) -> dict[str, Encoder]:
    return {name: module for name, module in network.named_modules() if isinstance(module, Encoder)}
