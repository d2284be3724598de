"""Runs a zoom network's frozen backbones over the samples, through the feature cache."""

from typing import NamedTuple

import torch
from torch import Tensor

from shipsight.data.splits import balanced_sample
from shipsight.nn.zoom import Sighting, ZoomNetwork
from shipsight.training.cache import FeatureCache
from shipsight.training.devices import fastest_precision, run_over
from shipsight.training.job import Job, Sample, labels_of

# Raise this whenever image loading or `ZoomNetwork.sight` changes its result: it is part of the cache key.
_SIGHTING_VERSION = 3
_AXES_PHOTOS = 256
_WHITENING = 0.3

Sightings = list[Sighting]


class Descriptions(NamedTuple):
    """A row for each training sample, and then for each validation sample."""

    features: Tensor
    summaries: Tensor  # of the last backbone
    boxes: Tensor


@torch.no_grad()
def describe_samples(network: ZoomNetwork, job: Job) -> Descriptions:
    """Fits the principal axes first."""
    precision = fastest_precision(job.device)
    network.to(job.device).eval().use_precision(precision)
    cache = FeatureCache(
        repr((_SIGHTING_VERSION, job.weights.digest, network.glance_tokens, network.zoom_tokens, precision))
    )
    samples = job.train + job.val
    if cached := cache.keep([sample.digest for sample in samples]):
        job.progress.say(f"Reusing cached features for {cached:,} of {len(samples):,} examples.")
    held: dict[str, Sightings] = {}

    def load(sample: Sample) -> tuple[str, Sightings | Tensor]:
        known = held.get(sample.digest) or _from_cache(cache.get(sample.digest) or {})
        return sample.digest, known or sample.pixels(network.working_side)

    def sight(batch: list[tuple[str, Sightings | Tensor]]) -> list[Sightings]:
        fresh = {digest: item.to(job.device) for digest, item in batch if isinstance(item, Tensor)}
        ready = {digest: item for digest, item in batch if not isinstance(item, Tensor)}
        if fresh:
            # Rounded as the cache stores them, so that warm and cold runs give the same model.
            seen = [item._replace(tokens=item.tokens.half()) for item in network.sight(list(fresh.values()))]
            for row, digest in enumerate(fresh):
                ready[digest] = [
                    Sighting(*(part[row : row + 1].to("cpu", copy=True) for part in item)) for item in seen
                ]
                cache.put(digest, _for_cache(ready[digest]))
        return [ready[digest] for digest, _ in batch]

    def describe(batch: list[tuple[str, Sightings | Tensor]]) -> list[tuple[Tensor, ...]]:
        together = [
            Sighting(*(torch.cat(parts).to(job.device) for parts in zip(*backbone, strict=True)))
            for backbone in zip(*sight(batch), strict=True)
        ]
        parts = network.describe(together), together[-1].summary, together[0].box
        return list(zip(*(part.cpu() for part in parts), strict=True))

    few = [job.train[index] for index in balanced_sample(labels_of(job.train), _AXES_PHOTOS)]
    sightings = job.progress.track(run_over(few, load, sight, job.device), "Looking at photos", len(few))
    held.update({sample.digest: sighting for sample, sighting in zip(few, sightings, strict=True)})
    for backbone, pooling in enumerate(network.poolings):
        pooling.fit([held[sample.digest][backbone].tokens[0] for sample in few], _WHITENING)

    result = Descriptions(
        torch.empty(len(samples), network.classifier.in_features, dtype=torch.float16),
        torch.empty(len(samples), held[few[0].digest][-1].summary.shape[1]),
        torch.empty(len(samples), 4),
    )
    described = job.progress.track(run_over(samples, load, describe, job.device), "Describing photos", len(samples))
    for row, parts in enumerate(described):
        result.features[row], result.summaries[row], result.boxes[row] = parts
    return result


def _for_cache(sightings: Sightings) -> dict[str, Tensor]:
    return {f"{at}.{name}": part for at, item in enumerate(sightings) for name, part in item._asdict().items()}


def _from_cache(stored: dict[str, Tensor]) -> Sightings:
    fields = Sighting._fields
    return [Sighting(*(stored[f"{at}.{name}"] for name in fields)) for at in range(len(stored) // len(fields))]
