"""Chooses torch's device and precision, and sets a network up for them."""

import os

import torch
from torch import nn

from shipsight.core.errors import ShipsightError
from shipsight.core.parallel import under_torchrun
from shipsight.nn.encoders.base import encoders_in

CPU = torch.device("cpu")


def choose_device(name: str = "auto") -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda"] * bool(present) + present + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if name != "auto" and name not in present:
        raise ShipsightError(f"the device '{name}' is not available; choose from auto, {', '.join(present)}")
    name = present[0] if name == "auto" else name
    return torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if name == "cuda" and under_torchrun() else name)


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def set_precision(network: nn.Module, dtype: torch.dtype) -> None:
    for encoder in encoders_in(network).values():
        encoder.set_precision(dtype)


def freeze_on(network: nn.Module, device: torch.device, precision: torch.dtype | None = None) -> None:
    """Readies a network for inference, by default in the device's fastest precision."""
    network.to(device).eval().requires_grad_(False)
    set_precision(network, precision or fastest_precision(device))
