"""Runs a zoom network's frozen encoders over the samples, through the feature cache."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shipsight.core.cache import FeatureCache
from shipsight.core.parallel import process_count, process_rank
from shipsight.data.splits import balanced_sample
from shipsight.fitting.job import Job, Sample, labels_of
from shipsight.fitting.pretrained import tensors_digest
from shipsight.nn.networks.zoom import ZoomNetwork
from shipsight.nn.views import EncodedViews
from shipsight.runtime.devices import fastest_precision, freeze_on
from shipsight.runtime.processes import from_all, in_turns
from shipsight.runtime.torch_runtime import TorchBatcher

# Raise this whenever image loading or `ViewEncoders` changes its result: it is part of the cache key.
_CACHE_VERSION = 6
_AXES_PHOTOS = 256
WHITENING = 0.3

Encoded = list[EncodedViews]  # one for each encoder


class Extracted(NamedTuple):
    """A row for each training sample, and then for each validation sample."""

    features: Tensor
    summaries: Tensor  # of the last encoder, if class names are compared with them
    boxes: Tensor
    glances: Tensor  # the features without the zoom, if the network could stop there


@torch.no_grad()
def extract_features(network: ZoomNetwork, job: Job, fit_axes: bool = True, glances: bool = True) -> Extracted:
    precision, batcher, locator = fastest_precision(job.device), TorchBatcher(job.device), network.encoders.locator
    freeze_on(network, job.device, precision)
    weights = tensors_digest(network.encoders.state_dict())
    cache = FeatureCache(repr((_CACHE_VERSION, weights, locator.glance_tokens, locator.zoom_tokens, precision)))
    samples = job.train + job.val
    if cached := cache.keep([sample.digest for sample in samples]):
        job.progress.say(f"Reusing cached features for {cached:,} of {len(samples):,} examples.")
    held: dict[str, Encoded] = {}
    may_stop = glances and not network.encoders.followers
    summary_width = network.name_prior.head.names.shape[1] if network.name_prior else 0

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

    def pool(batch: list[tuple[str, Encoded | Tensor]]) -> list[tuple[np.ndarray, ...]]:
        together = [
            EncodedViews(*(torch.cat(parts).to(job.device) for parts in zip(*of_encoder, strict=True)))
            for of_encoder in zip(*encode(batch), strict=True)
        ]
        features = network.pool(together)
        glances = network.pool([together[0].without_zoom(locator.glance_tokens)]) if may_stop else features[:, :0]
        parts = features.half(), together[-1].summary[:, :summary_width], together[0].box, glances.half()
        return list(zip(*(part.cpu().numpy() for part in parts), strict=True))

    # Under torchrun, a photo is one process's in both passes.
    own = set(range(len(samples))[process_rank() :: process_count()])
    on_cpu = job.device.type == "cpu"
    if fit_axes:
        chosen = balanced_sample(labels_of(job.train), _AXES_PHOTOS)
        few = [job.train[index] for index in chosen if index in own]
        first = job.progress.track(batcher.map(few, load, encode), "Looking at photos", len(few))
        held.update({sample.digest: encoded for sample, encoded in zip(few, first, strict=True)})
        for encoder, pooling in enumerate(network.poolings):
            moments = pooling.covariance.moments([held[sample.digest][encoder].tokens[0] for sample in few])
            pooling.covariance.fit_to(sum(from_all(moments, on_cpu)) / len(chosen), WHITENING)

    width = network.classifier.in_features
    result = Extracted(
        torch.empty(len(samples), width, dtype=torch.float16),
        torch.empty(len(samples), summary_width),
        torch.empty(len(samples), 4),
        torch.empty(len(samples), width * may_stop, dtype=torch.float16),
    )
    pooled = in_turns(batcher.map([samples[at] for at in sorted(own)], load, pool), len(samples), on_cpu)
    for row, parts in enumerate(job.progress.track(pooled, "Describing photos", len(samples))):
        for whole, part in zip(result, parts, strict=True):
            whole[row] = torch.from_numpy(part)
    return result


def _for_cache(encoded: Encoded) -> dict[str, np.ndarray]:
    return {f"{at}.{name}": part.numpy() for at, views in enumerate(encoded) for name, part in views._asdict().items()}


def _from_cache(stored: dict[str, np.ndarray]) -> Encoded:
    names, parts = EncodedViews._fields, {key: torch.from_numpy(part) for key, part in stored.items()}
    return [EncodedViews(*(parts[f"{at}.{name}"] for name in names)) for at in range(len(parts) // len(names))]
