"""Runs a torch module."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shipsight.core.parallel import cores
from shipsight.runtime.base import Arrays, Runtime
from shipsight.runtime.batching import Batcher
from shipsight.runtime.devices import freeze_on

_GPU_BATCH = 32


class TorchBatcher(Batcher):
    def __init__(self, device: torch.device) -> None:
        super().__init__(1 if device.type == "cpu" else _GPU_BATCH)

    def map[Item, Loaded, Done](
        self, items: Iterable[Item], load: Callable[[Item], Loaded], run: Callable[[list[Loaded]], list[Done]]
    ) -> Iterator[Done]:
        return super().map(items, load, torch.no_grad()(run))

    @contextmanager
    def _threads(self) -> Iterator[int]:
        threads = torch.get_num_threads()
        try:
            yield min(threads, cores())
        finally:
            torch.set_num_threads(threads)

    def _start_worker(self) -> None:
        super()._start_worker()
        torch.set_num_threads(1)


class TorchRuntime(Runtime):
    def __init__(self, network: Any, device: torch.device, precision: torch.dtype | None = None) -> None:
        """`network` turns a list of pictures into a named tuple of batches, and its `inspect` one into a dict."""
        freeze_on(network, device, precision)
        self.network, self.device, self.batcher = network, device, TorchBatcher(device)

    @torch.no_grad()
    def run(self, pictures: list[np.ndarray]) -> list[Arrays]:
        batches = _arrays(self.network(list(map(self._tensor, pictures)))._asdict())
        return [{name: batch[at] for name, batch in batches.items()} for at in range(len(pictures))]

    @torch.no_grad()
    def inspect(self, pictures: list[np.ndarray]) -> list[Arrays]:
        return [_arrays(self.network.inspect(self._tensor(pixels))) for pixels in pictures]

    @torch.no_grad()
    def account_for(self, pixels: np.ndarray, answer: Arrays) -> Arrays:
        """Another runtime's answer, with this network's maps for it."""
        return _arrays(self.network.inspect(self._tensor(pixels), answer)) | answer

    def thorough(self) -> TorchRuntime:
        other = copy(self)
        other.network = self.network.thorough()
        return other

    def _tensor(self, pixels: np.ndarray) -> Tensor:
        return torch.from_numpy(pixels).to(self.device)


def _arrays(values: Any) -> Any:
    if isinstance(values, dict):
        return {name: _arrays(value) for name, value in values.items() if value is not None}
    return (values.float() if values.is_floating_point() else values).detach().cpu().numpy()
