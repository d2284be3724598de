"""Chooses where and how a network runs, and runs it over many pictures."""

import os
from collections.abc import Callable, Iterable, Iterator

import torch

from shipsight.core.backend import Item, Loaded, Result
from shipsight.core.errors import ShipsightError
from shipsight.core.parallel import batched, cores, map_ahead, under_torchrun

_GPU_BATCH = 32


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


def run_over(
    items: Iterable[Item],
    load: Callable[[Item], Loaded],
    run: Callable[[list[Loaded]], list[Result]],
    device: torch.device,
) -> Iterator[Result]:
    """Streams results in order.

    A GPU gets batches while threads decode ahead. A CPU gets one picture on each core, which is faster than sharing
    a batch between cores and makes a picture's result independent of its neighbours.
    """
    run = torch.no_grad()(run)
    if device.type != "cpu":
        for batch in batched(map_ahead(load, items), _GPU_BATCH):
            yield from run(batch)
        return
    threads = torch.get_num_threads()
    try:
        yield from map_ahead(
            lambda item: run([load(item)])[0], items, min(threads, cores()), lambda: torch.set_num_threads(1)
        )
    finally:
        torch.set_num_threads(threads)
