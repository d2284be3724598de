"""Lets a module follow the precision that it was given, or opt out of it."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn


def cast_matrices(module: nn.Module, dtype: torch.dtype) -> None:
    """Casts the layers that do the heavy arithmetic once, which autocast would do on every call."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.to(dtype)


def mixed_precision(device: torch.device, dtype: torch.dtype) -> AbstractContextManager:
    return torch.autocast(device.type, dtype) if dtype == torch.bfloat16 else nullcontext()


def full_precision(tensor: Tensor) -> torch.autocast:
    return torch.autocast(tensor.device.type, enabled=False)
