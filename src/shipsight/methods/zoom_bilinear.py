"""The default method: a frozen DINOv2 that glances and zooms, covariance pooling, and ridge regression."""

import torch
from pydantic import Field
from timm.models import VisionTransformer
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.data.splits import balanced_sample
from shipsight.methods.method import Method
from shipsight.nn.backbones import build_backbone
from shipsight.nn.zoom import Sighting, ZoomNetwork
from shipsight.training.cache import FeatureCache
from shipsight.training.devices import fastest_precision, run_over
from shipsight.training.job import MEMORY_SIZE, Evidence, Job, Sample, groups_of, labels_of
from shipsight.training.pretrained import Weights
from shipsight.training.ridge import fit_ridge
from shipsight.training.settings import Config

# Raise this whenever image loading or `ZoomNetwork.sight` changes its result: it is part of the cache key.
_SIGHTING_VERSION = 1
_AXES_PHOTOS = 256
_WHITENING = 0.3
# Ridge scores lie between about 0 and 1.
_FALLBACK_TEMPERATURE = 0.2


class ZoomConfig(Config):
    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    glance_tokens: int = Field(270, ge=16, le=1369)
    zoom_tokens: int = Field(216, ge=16, le=1369)
    axes: int = Field(96, ge=4, le=128)


def _network(config: ZoomConfig, classes: int, weights: Weights) -> ZoomNetwork:
    vit = build_backbone(config.backbone)
    if not isinstance(vit, VisionTransformer) or "dinov2" not in config.backbone or vit.num_prefix_tokens != 1:
        raise ShipsightError(f"zoom-bilinear needs a DINOv2 backbone without registers, not {config.backbone}")
    weights.fill_backbone(vit)
    return ZoomNetwork(vit, classes, config.glance_tokens, config.zoom_tokens, config.axes)


def _fit(network: ZoomNetwork, config: ZoomConfig, job: Job) -> Evidence:
    return fit_classifier(network, _features(network, config, job), job)


def fit_classifier(network: ZoomNetwork, features: Tensor, job: Job) -> Evidence:
    """`features` describe the training samples and then the validation samples."""
    labels, trained = labels_of(job.train), len(job.train)
    ridge = fit_ridge(features[:trained], labels, groups_of(job.train), job.seed)
    network.classifier.load_state_dict({"weight": ridge.weight, "bias": ridge.bias})
    remembered = balanced_sample(labels, MEMORY_SIZE)
    return Evidence(
        samples=[job.train[index] for index in ridge.left_out] + job.val,
        scores=torch.cat([ridge.left_out_scores, features[trained:].float() @ ridge.weight.T + ridge.bias]),
        embeddings=torch.cat([features[ridge.left_out], features[trained:]]),
        remembered=[job.train[index] for index in remembered],
        memory=features[remembered],
        basis=ridge.basis + (", and on the validation split" if job.val else ""),
        fallback_temperature=_FALLBACK_TEMPERATURE,
    )


@torch.no_grad()
def _features(network: ZoomNetwork, config: ZoomConfig, job: Job) -> Tensor:
    """Fits the principal axes, then describes the training and validation samples."""
    precision = fastest_precision(job.device)
    network.to(job.device).eval().use_precision(precision)
    cache = FeatureCache(
        repr((_SIGHTING_VERSION, job.weights.digest, config.glance_tokens, config.zoom_tokens, precision))
    )
    samples = job.train + job.val
    if cached := cache.keep([sample.digest for sample in samples]):
        job.progress.say(f"Reusing cached features for {cached:,} of {len(samples):,} examples.")
    held: dict[str, Sighting] = {}

    def load(sample: Sample) -> tuple[str, Sighting | Tensor]:
        stored = held[sample.digest]._asdict() if sample.digest in held else cache.get(sample.digest)
        return sample.digest, Sighting(**stored) if stored else sample.pixels(network.working_side)

    def sight(batch: list[tuple[str, Sighting | Tensor]]) -> list[Sighting]:
        fresh = {digest: item.to(job.device) for digest, item in batch if isinstance(item, Tensor)}
        ready = {digest: item for digest, item in batch if isinstance(item, Sighting)}
        if fresh:
            seen = network.sight(list(fresh.values()))
            # Rounded as the cache stores them, so that warm and cold runs give the same model.
            seen = seen._replace(tokens=seen.tokens.half())
            for row, digest in enumerate(fresh):
                ready[digest] = Sighting(*(part[row : row + 1].cpu() for part in seen))
                cache.put(digest, ready[digest]._asdict())
        return [ready[digest] for digest, _ in batch]

    def describe(batch: list[tuple[str, Sighting | Tensor]]) -> list[Tensor]:
        together = Sighting(*(torch.cat(parts).to(job.device) for parts in zip(*sight(batch), strict=True)))
        return list(network.describe(together).cpu())

    few = [job.train[index] for index in balanced_sample(labels_of(job.train), _AXES_PHOTOS)]
    sightings = job.progress.track(run_over(few, load, sight, job.device), "Looking at photos", len(few))
    held.update({sample.digest: sighting for sample, sighting in zip(few, sightings, strict=True)})
    network.pooling.fit([held[sample.digest].tokens[0] for sample in few], _WHITENING)

    features = torch.empty(len(samples), network.classifier.in_features, dtype=torch.float16)
    described = job.progress.track(run_over(samples, load, describe, job.device), "Describing photos", len(samples))
    for row, description in enumerate(described):
        features[row] = description
    return features


ZOOM_BILINEAR = Method(
    "zoom-bilinear",
    "The default. A frozen DINOv2 finds the vessel and zooms in; the classifier is fitted in closed form.",
    ZoomConfig,
    _network,
    _fit,
)
