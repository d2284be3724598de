"""Runs a zoom network's frozen encoders over the samples, through the feature cache."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shipsight.core.cache import FeatureCache
from shipsight.data.splits import balanced_sample
from shipsight.fitting.job import Job, Sample, labels_of
from shipsight.nn.networks.zoom import ZoomNetwork
from shipsight.nn.views import EncodedViews
from shipsight.runtime.devices import fastest_precision, freeze_on
from shipsight.runtime.torch_runtime import TorchBatcher

# Raise this whenever image loading or `ViewEncoders` changes its result: it is part of the cache key.
_CACHE_VERSION = 5
_AXES_PHOTOS = 256
WHITENING = 0.3

Encoded = list[EncodedViews]  # one for each encoder


class Extracted(NamedTuple):
    """A row for each training sample, and then for each validation sample."""

    features: Tensor
    summaries: Tensor  # of the last encoder, if class names are compared with them
    boxes: Tensor


@torch.no_grad()
def extract_features(network: ZoomNetwork, job: Job, fit_axes: bool = True) -> Extracted:
    precision, batcher, locator = fastest_precision(job.device), TorchBatcher(job.device), network.encoders.locator
    freeze_on(network, job.device, precision)
    cache = FeatureCache(
        repr((_CACHE_VERSION, job.weights.digest, locator.glance_tokens, locator.zoom_tokens, precision))
    )
    samples = job.train + job.val
    if cached := cache.keep([sample.digest for sample in samples]):
        job.progress.say(f"Reusing cached features for {cached:,} of {len(samples):,} examples.")
    held: dict[str, Encoded] = {}

    def load(sample: Sample) -> tuple[str, Encoded | Tensor]:
        known = held.get(sample.digest) or _from_cache(cache.get(sample.digest) or {})
        return sample.digest, known or sample.pixels(network.working_side)

    def encode(batch: list[tuple[str, Encoded | Tensor]]) -> list[Encoded]:
        fresh = {digest: item.to(job.device) for digest, item in batch if isinstance(item, Tensor)}
        ready = {digest: item for digest, item in batch if not isinstance(item, Tensor)}
        if fresh:
            # Rounded as the cache stores them, so that warm and cold runs give the same model.
            encoded = [views._replace(tokens=views.tokens.half()) for views in network.encoders(list(fresh.values()))]
            for row, digest in enumerate(fresh):
                ready[digest] = [
                    EncodedViews(*(part[row : row + 1].to("cpu", copy=True) for part in views)) for views in encoded
                ]
                cache.put(digest, _for_cache(ready[digest]))
        return [ready[digest] for digest, _ in batch]

    def pool(batch: list[tuple[str, Encoded | Tensor]]) -> list[tuple[Tensor, ...]]:
        together = [
            EncodedViews(*(torch.cat(parts).to(job.device) for parts in zip(*of_encoder, strict=True)))
            for of_encoder in zip(*encode(batch), strict=True)
        ]
        parts = network.pool(together), together[-1].summary, together[0].box
        return list(zip(*(part.cpu() for part in parts), strict=True))

    if fit_axes:
        few = [job.train[index] for index in balanced_sample(labels_of(job.train), _AXES_PHOTOS)]
        first = job.progress.track(batcher.map(few, load, encode), "Looking at photos", len(few))
        held.update({sample.digest: encoded for sample, encoded in zip(few, first, strict=True)})
        for encoder, pooling in enumerate(network.poolings):
            pooling.covariance.fit([held[sample.digest][encoder].tokens[0] for sample in few], WHITENING)

    result = Extracted(
        torch.empty(len(samples), network.classifier.in_features, dtype=torch.float16),
        torch.empty(len(samples), network.name_prior.head.names.shape[1] if network.name_prior else 0),
        torch.empty(len(samples), 4),
    )
    pooled = job.progress.track(batcher.map(samples, load, pool), "Describing photos", len(samples))
    for row, (features, summary, box) in enumerate(pooled):
        result.features[row], result.boxes[row] = features, box
        if network.name_prior:
            result.summaries[row] = summary
    return result


def _for_cache(encoded: Encoded) -> dict[str, np.ndarray]:
    return {f"{at}.{name}": part.numpy() for at, views in enumerate(encoded) for name, part in views._asdict().items()}


def _from_cache(stored: dict[str, np.ndarray]) -> Encoded:
    names, parts = EncodedViews._fields, {key: torch.from_numpy(part) for key, part in stored.items()}
    return [EncodedViews(*(parts[f"{at}.{name}"] for name in names)) for at in range(len(parts) // len(names))]
