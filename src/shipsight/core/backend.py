"""What runs a model: torch or ONNX Runtime. The rest of the product sees only this."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from shipsight.core.images import Box
from shipsight.core.results import UnknownReason

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")
Result = TypeVar("Result")

# Added to the unknown score of a picture that is blank or too small to judge.
UNJUDGED_SCORE = 100.0


class Reading(NamedTuple):
    probabilities: np.ndarray
    unknown_score: float
    box: Box | None = None  # in fractions of the picture
    reason: UnknownReason = "unfamiliar"  # what to blame, should the score pass the threshold


@dataclass(frozen=True)
class Insight:
    """What a backend can tell from inside its network."""

    reading: Reading
    evidence: np.ndarray | None = None
    attention: dict[str, np.ndarray] = field(default_factory=dict)
    channel_weights: dict[str, np.ndarray] = field(default_factory=dict)
    similarity: np.ndarray | None = None  # to each remembered training photo


class Backend(Protocol):
    def read(self, pictures: list[np.ndarray]) -> list[Reading]: ...

    def inspect(self, pixels: np.ndarray) -> Insight: ...

    def run_over(
        self, items: Iterable[Item], load: Callable[[Item], Loaded], run: Callable[[list[Loaded]], list[Result]]
    ) -> Iterator[Result]:
        """Streams results in order, calling `run` with the batches and threads that suit the device."""

    def keep_to_one_core(self) -> None:
        """For a thread that will call `read` beside others."""
