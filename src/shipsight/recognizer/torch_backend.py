"""Runs a model in torch."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from shipsight.core.backend import Insight, Item, Loaded, Reading, Result
from shipsight.core.explanation import as_map
from shipsight.core.results import UNKNOWN_REASONS
from shipsight.nn.verdict import CalibratedNetwork, Verdict
from shipsight.training.devices import fastest_precision, run_over


class TorchBackend:
    def __init__(self, model: CalibratedNetwork, device: torch.device) -> None:
        self.model = model.to(device).eval().requires_grad_(False)
        self.device = device
        model.network.use_precision(fastest_precision(device))

    @torch.no_grad()
    def read(self, pictures: list[np.ndarray]) -> list[Reading]:
        return _readings(self.model([torch.from_numpy(pixels).to(self.device) for pixels in pictures]))

    @torch.no_grad()
    def inspect(self, pixels: np.ndarray) -> Insight:
        image = torch.from_numpy(pixels).to(self.device)
        output, evidence, attention, channel_weights = self.model.network.inspect(image)
        return Insight(
            _readings(self.model.judge([image], output))[0],
            None if evidence is None else as_map(_array(evidence)),
            {name: as_map(_array(values)) for name, values in attention.items()},
            {name: _array(values) for name, values in channel_weights.items()},
            _array(self.model.novelty.similarity(output.embedding)[0]),
        )

    def run_over(
        self, items: Iterable[Item], load: Callable[[Item], Loaded], run: Callable[[list[Loaded]], list[Result]]
    ) -> Iterator[Result]:
        return run_over(items, load, run, self.device)

    def keep_to_one_core(self) -> None:
        torch.set_num_threads(1)


def _readings(verdict: Verdict) -> list[Reading]:
    scores = verdict.unknown_score.tolist()
    boxes = [None] * len(scores) if verdict.box is None else map(tuple, verdict.box.tolist())
    reasons = [UNKNOWN_REASONS[place] for place in verdict.reason.tolist()]
    return list(map(Reading, _array(verdict.logits.softmax(1)), scores, boxes, reasons))


def _array(values: Tensor) -> np.ndarray:
    return values.detach().float().cpu().numpy()
