"""The default method: a frozen DINOv2 that glances and zooms, covariance pooling, and ridge regression."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field
from timm.models import VisionTransformer
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.data.splits import learnable_without_group
from shipsight.methods.method import Method
from shipsight.nn.backbones import build_backbone
from shipsight.nn.duo import DuoNetwork
from shipsight.nn.locate import opened_out
from shipsight.nn.siglip import build_siglip
from shipsight.nn.zoom import ZoomNetwork
from shipsight.training import siglip
from shipsight.training.job import Evidence, Job, groups_of, labels_of
from shipsight.training.linear_probe import fit_probe
from shipsight.training.pretrained import Weights
from shipsight.training.ridge import EXACT_LIMIT
from shipsight.training.settings import Config, LocalPath
from shipsight.training.sightings import describe_samples
from shipsight.training.temperature import fit_temperature

# Scores span about 1. With more trust a name would overrule any photo, which weak left-out fits make look wise.
_TRUSTS = (0, 0.125, 0.25, 0.5, 1)


class ZoomConfig(Config):
    BACKBONES: ClassVar[str] = "dinov2"

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    quality: Literal["fast", "best"] = "fast"
    glance_tokens: int = Field(
        default_factory=lambda given: 600 if given.get("quality") == "best" else 270, ge=16, le=1369
    )
    zoom_tokens: int = Field(
        default_factory=lambda given: 480 if given.get("quality") == "best" else 216, ge=16, le=1369
    )
    axes: int = Field(96, ge=4, le=128)
    siglip_weights: LocalPath = None

    def fitted_to(self, job: Job) -> Self:
        if self.quality == "best" and len(job.train) > EXACT_LIMIT:
            raise ShipsightError(f"--quality best takes up to {EXACT_LIMIT:,} photos; with more, use --quality fast")
        return self


def _network(config: ZoomConfig, classes: int, weights: Weights) -> ZoomNetwork:
    vit = build_backbone(config.backbone)
    if not isinstance(vit, VisionTransformer) or "dinov2" not in config.backbone or vit.num_prefix_tokens != 1:
        raise ShipsightError(f"zoom-bilinear needs a DINOv2 backbone without registers, not {config.backbone}")
    weights.fill_backbone(vit)
    shape = classes, config.glance_tokens, config.zoom_tokens, config.axes
    if config.quality == "fast":
        return ZoomNetwork(vit, *shape)
    tower = build_siglip()
    weights.fill_siglip(tower, config.siglip_weights)
    return DuoNetwork(vit, tower, *shape)


def _fit(network: ZoomNetwork, config: ZoomConfig, job: Job) -> Evidence:
    if isinstance(network, DuoNetwork):
        network.names.copy_(siglip.embed_names(job.classes, config.siglip_weights, job.device))
    features, summaries, found = describe_samples(network, job)
    boxes = opened_out(found, torch.tensor([0.0, 0.0, 1.0, 1.0])).numpy()
    if not isinstance(network, DuoNetwork):
        return replace(fit_probe(network.classifier, features[:, None], features, job), boxes=boxes)

    first, second = features[:, : network.gist.stop], features[:, network.gist.stop :]
    spreads = [part[: len(job.train)].float().var(0).sum().clamp(min=1e-6).sqrt() for part in (first, second)]
    network.balance.copy_(spreads[0] / spreads[1])
    second *= float(network.balance)
    evidence = fit_probe(network.classifier, features[:, None], features, job)
    prior = network.by_name(summaries.to(job.device)).cpu()
    trust = _trust_in_names(evidence, prior, len(job.train))
    network.trust.fill_(trust)
    job.progress.say("The class names help, so they count too." if trust else "The class names don't help here.")
    assert evidence.burst_scores is not None
    scores, burst_scores = (part + trust * prior for part in (evidence.scores, evidence.burst_scores))
    return replace(evidence, scores=scores, burst_scores=burst_scores, boxes=boxes)


def _trust_in_names(evidence: Evidence, prior: Tensor, trained: int) -> float:
    """The prior's weight with the least log loss on left-out training photos."""
    labels, groups = labels_of(evidence.samples[:trained]), groups_of(evidence.samples[:trained])
    scores, guesses = evidence.scores[:trained].numpy(), prior[:trained].numpy()
    fair = learnable_without_group(labels, groups)
    if not fair.any():
        # With one photo a class, all there is to go on is whether the names get those right.
        return float(np.mean(guesses.argmax(1) == labels) > 0.75)
    return min(_TRUSTS, key=lambda trust: fit_temperature((scores + trust * guesses)[fair], labels[fair])[1])


ZOOM_BILINEAR = Method(
    "zoom-bilinear",
    "The default. A frozen DINOv2 finds the vessel and zooms in; the classifier is fitted in closed form.",
    ZoomConfig,
    _network,
    _fit,
)
