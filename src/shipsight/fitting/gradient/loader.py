"""Serves a stage its inputs: pictures decoded once, or frozen features computed once."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from shipsight.core.cache import FeatureCache
from shipsight.core.code import code_digest
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.fitting.augment import Augmentation, augment
from shipsight.fitting.gradient.stages import Inputs, Stage
from shipsight.fitting.job import Sample
from shipsight.fitting.pretrained import tensors_digest
from shipsight.fitting.settings import GradientConfig
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.precision import mixed_precision
from shipsight.runtime.devices import CPU
from shipsight.runtime.torch_runtime import TorchBatcher

# For each of the two stores. What doesn't fit is decoded, or encoded, each time it is needed.
MEMORY_BYTES = 4_000_000_000


class Pictures:
    def __init__(self, samples: Sequence[Sample], network: Classifier, progress: Progress) -> None:
        self.samples, self._network = samples, network
        held = samples[: MEMORY_BYTES // (3 * network.size[0] * network.size[1])]
        decoded = TorchBatcher(CPU).each(held, self._decode)
        self._held = list(progress.track(decoded, "Decoding photos", len(held)))

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        missing = [self.samples[at] for at in positions if at >= len(self._held)]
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
        """All that were asked for, or none. Fewer would quietly weaken the augmentation."""
        if self._stage.encode is None or not self._config.views:
            return 0
        most = 1 if self._augmentation == "none" else self._stage.most_views
        views = min(self._config.views, most or self._config.views)
        each = sum(2 * part.numel() for part in self.plain(np.array([0])))
        return views if views * each * photos <= MEMORY_BYTES else 0

    def fix_views(self, trained: int, weights: str | None, progress: Progress) -> None:
        """The first view of every photo is the plain one.

        A view depends on its photo alone, and not on the seed or the split. So with the digest of the first `weights`,
        runs that have the same frozen layers share their features through the cache.
        """
        photos, size = len(self._pictures.samples), self._config.batch_size
        if not (views := self.views_that_fit(photos)):
            return
        cache = None if weights is None else FeatureCache(self._recipe(weights))
        chunks = [
            (view, np.arange(start, min(start + size, end)))
            for view, end in enumerate([photos, *[trained] * (views - 1)])
            for start in range(0, end, size)
        ]
        if cache:
            cache.keep([key for chunk in chunks for key in self._keys(*chunk)])
        fixed: list[list[Inputs]] = [[] for _ in range(views)]
        for view, positions in progress.track(chunks, "Computing frozen features", len(chunks)):
            fixed[view] += self._fixed(view, positions, cache)
        self._views = fixed

    def _fixed(self, view: int, positions: np.ndarray, cache: FeatureCache | None) -> list[Inputs]:
        keys = self._keys(view, positions)
        stored = [cache and cache.get(key) for key in keys]
        rows = [tuple(map(torch.from_numpy, known.values())) if known else () for known in stored]
        if missing := [at for at, row in enumerate(rows) if not row]:
            pictures, kind = self._pictures[positions[missing]].to(self._device), self._augmentation if view else "none"
            seeds = [np.random.default_rng(list(keys[at].encode())) for at in missing]
            views = torch.cat([augment(one[None], kind, seed) for one, seed in zip(pictures, seeds, strict=True)])
            for at, *parts in zip(missing, *(part.half().cpu() for part in self._encoded(views)), strict=True):
                rows[at] = tuple(parts)
                if cache:
                    cache.put(keys[at], {f"part{number}": part.numpy() for number, part in enumerate(parts)})
        return rows

    def _keys(self, view: int, positions: np.ndarray) -> list[str]:
        return [f"{self._pictures.samples[at].digest} {view}" for at in positions]

    def _recipe(self, weights: str) -> str:
        learning = {item.data_ptr() for module in self._stage.learning for item in module.state_dict().values()}
        state = self._network.state_dict()
        frozen = tensors_digest({key: item for key, item in state.items() if item.data_ptr() not in learning})
        how = self._stage.name, self._network.size, self._augmentation, self._precision
        return repr((code_digest(), weights, frozen, how))

    def plain(self, positions: np.ndarray) -> Inputs:
        if self._views:
            return self._stored(positions, np.zeros_like(positions))
        return self._encoded(self._pictures[positions].to(self._device).float())

    def every_view(self, positions: np.ndarray) -> Iterator[Inputs]:
        yield self.plain(positions)
        for view in range(1, len(self._views)):
            yield self._stored(positions, np.full_like(positions, view))

    def augmented(self, positions: np.ndarray, random: np.random.Generator) -> Inputs:
        if self._views:
            # Consecutive views, so that a photo paired with itself is seen in two.
            return self._stored(positions, (random.integers(len(self._views)) + np.arange(len(positions))))
        pictures = self._pictures[positions].to(self._device)
        return self._encoded(augment(pictures, self._augmentation, random, self._stage.view))

    def _stored(self, positions: np.ndarray, views: np.ndarray) -> Inputs:
        rows = [self._views[view % len(self._views)][at] for at, view in zip(positions, views, strict=True)]
        parts = [torch.stack(part).to(self._device).float() for part in zip(*rows, strict=True)]
        return tuple(part.contiguous(memory_format=torch.channels_last) if part.ndim == 4 else part for part in parts)

    def _encoded(self, pixels: Tensor) -> Inputs:
        batch = self._network.prepare(pixels)
        if self._stage.encode is None:
            return (batch,)
        with torch.no_grad(), mixed_precision(self._device, self._precision):
            return self._stage.encode(batch)
