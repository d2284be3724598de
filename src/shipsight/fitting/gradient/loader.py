"""Serves a stage its inputs: pictures decoded once, or frozen features computed once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.fitting.augment import Augmentation, augment
from shipsight.fitting.gradient.stages import Inputs, Stage
from shipsight.fitting.job import Sample
from shipsight.fitting.settings import GradientConfig
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.precision import mixed_precision
from shipsight.runtime.devices import CPU
from shipsight.runtime.torch_runtime import TorchBatcher

# For each of the two stores. What doesn't fit is decoded, or encoded, each time it is needed.
MEMORY_BYTES = 4_000_000_000


class Pictures:
    def __init__(self, samples: Sequence[Sample], network: Classifier, progress: Progress) -> None:
        self._samples, self._network = samples, network
        held = samples[: MEMORY_BYTES // (3 * network.size[0] * network.size[1])]
        decoded = TorchBatcher(CPU).each(held, self._decode)
        self._held = list(progress.track(decoded, "Decoding photos", len(held)))

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        missing = [self._samples[at] for at in positions if at >= len(self._held)]
        fresh = iter(list(map_ahead(self._decode, missing)))
        return torch.stack([self._held[at] if at < len(self._held) else next(fresh) for at in positions])

    def _decode(self, sample: Sample) -> Tensor:
        return self._network.resize(sample.pixels(self._network.working_side)).round().byte()


class StageLoader:
    """Positions below `trained` are training photos. The rest are for validation, and are never augmented."""

    def __init__(
        self, stage: Stage, pictures: Pictures, network: Classifier, config: GradientConfig, precision: torch.dtype
    ) -> None:
        self._stage, self._pictures, self._network, self._config = stage, pictures, network, config
        self._precision = precision
        self._device = network.mean.device
        self._augmentation: Augmentation = config.augment if stage.augmented else "none"
        self._views: list[list[Inputs]] = []

    def views_that_fit(self, photos: int) -> int:
        if self._stage.encode is None or not self._config.views:
            return 0
        each = sum(2 * part.numel() for part in self.plain(np.array([0])))
        return min(1 if self._augmentation == "none" else self._config.views, MEMORY_BYTES // (each * photos))

    def fix_views(self, trained: int, photos: int, seed: tuple[int, ...], progress: Progress) -> None:
        """The first view of every photo is the plain one."""
        views, size = self.views_that_fit(photos), self._config.batch_size
        chunks = [
            (view, np.arange(start, min(start + size, end)))
            for view, end in enumerate([photos, *[trained] * (views - 1)][:views])
            for start in range(0, end, size)
        ]
        fixed: list[list[Inputs]] = [[] for _ in range(views)]
        for view, positions in progress.track(chunks, "Computing frozen features", len(chunks)):
            random = np.random.default_rng([*seed, view, positions[0]])
            parts = self.augmented(positions, random) if view else self.plain(positions)
            fixed[view] += zip(*(part.half().cpu() for part in parts), strict=True)
        self._views = fixed

    def plain(self, positions: np.ndarray) -> Inputs:
        if self._views:
            return self._stored(positions, np.zeros_like(positions))
        return self._encoded(self._pictures[positions].to(self._device).float())

    def augmented(self, positions: np.ndarray, random: np.random.Generator) -> Inputs:
        if self._views:
            # Consecutive views, so that a photo paired with itself is seen in two.
            return self._stored(positions, (random.integers(len(self._views)) + np.arange(len(positions))))
        return self._encoded(augment(self._pictures[positions].to(self._device), self._augmentation, random))

    def _stored(self, positions: np.ndarray, views: np.ndarray) -> Inputs:
        rows = [self._views[view % len(self._views)][at] for at, view in zip(positions, views, strict=True)]
        parts = [torch.stack([item.to(self._device).float() for item in part]) for part in zip(*rows, strict=True)]
        return tuple(part.contiguous(memory_format=torch.channels_last) if part.ndim == 4 else part for part in parts)

    def _encoded(self, pixels: Tensor) -> Inputs:
        batch = self._network.prepare(pixels)
        if self._stage.encode is None:
            return (batch,)
        with torch.no_grad(), mixed_precision(self._device, self._precision):
            return self._stage.encode(batch)
