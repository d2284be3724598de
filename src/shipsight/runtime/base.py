"""The interface that torch and ONNX Runtime stand behind."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from shipsight.runtime.batching import Batcher

Arrays = dict[str, Any]  # one picture's outputs, by name


class Runtime(ABC):
    """A network that is ready to run. A picture is height × width × 3, uint8."""

    batcher: Batcher

    @abstractmethod
    def run(self, pictures: list[np.ndarray]) -> list[Arrays]: ...

    def inspect(self, pictures: list[np.ndarray]) -> list[Arrays]:
        """The same, with whatever this runtime can tell from inside the network."""
        return self.run(pictures)

    def prepare(self) -> None:  # noqa: B027
        """Does now whatever the first run would have to wait for."""

    def original(self) -> Runtime:
        """What this is a copy of, or else itself."""
        return self

    def thorough(self) -> Runtime:
        """The same network, never stopping early."""
        return self
