"""The default method: a frozen DINOv2 that glances and zooms, covariance pooling, and ridge regression."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

from pydantic import Field
from timm.models import VisionTransformer
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.fitting.closed_form.features import extract_features
from shipsight.fitting.closed_form.linear_probe import fit_probe
from shipsight.fitting.closed_form.name_prior import fit_name_prior
from shipsight.fitting.closed_form.ridge import EXACT_LIMIT
from shipsight.fitting.held_out import Described, HeldOutOutputs
from shipsight.fitting.job import Job
from shipsight.fitting.pretrained import Weights, pretrained_siglip
from shipsight.fitting.settings import Config, LocalPath
from shipsight.fitting.siglip import embed_names
from shipsight.methods.method import Method
from shipsight.nn.encoders.backbones import build_backbone
from shipsight.nn.encoders.dinov2 import DinoEncoder
from shipsight.nn.encoders.siglip import LOGIT_SCALE, SiglipEncoder
from shipsight.nn.heads import NameHead, NamePrior
from shipsight.nn.locate import opened_out
from shipsight.nn.networks.zoom import ZoomNetwork
from shipsight.nn.pooling import TokenPooling
from shipsight.nn.views import AttentionZoom, BoxZoom, ViewEncoders

# Beside the three pooled taps, which each have length 1.
_SUMMARY_WEIGHT = 0.6
_PRIOR_SHARPNESS = LOGIT_SCALE / 2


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
    dino = DinoEncoder(vit)
    locator = AttentionZoom(dino, config.glance_tokens, config.zoom_tokens)
    pooling = TokenPooling(len(dino.taps), dino.width, config.axes, _SUMMARY_WEIGHT)
    if config.quality == "fast":
        return ZoomNetwork(ViewEncoders(locator), [pooling], classes)
    second = SiglipEncoder(pretrained_siglip(weights, config.siglip_weights))
    return ZoomNetwork(
        ViewEncoders(locator, BoxZoom(second)),
        [pooling, TokenPooling(len(second.taps), second.width, config.axes)],
        classes,
        NamePrior(NameHead(second.width, classes), _PRIOR_SHARPNESS),
    )


def _fit(network: ZoomNetwork, config: ZoomConfig, job: Job) -> HeldOutOutputs:
    if prior := network.name_prior:
        prior.head.names.copy_(embed_names(job.classes, config.siglip_weights, job.device))
    features, summaries, boxes, glances = extract_features(network, job)
    _balance(network.poolings, features, len(job.train))
    return replace(fit_head(network, features, summaries, glances, job), boxes=opened_out(boxes).numpy())


def fit_head(network: ZoomNetwork, features: Tensor, summaries: Tensor, glances: Tensor, job: Job) -> HeldOutOutputs:
    """All that depends on the labels. Training samples come first, then validation."""
    held_out, trained = fit_probe(network.classifier, features[:, None], features, job), len(job.train)
    held_out = replace(
        held_out, taught=Described(job.train, features[:trained], summaries[:trained], glances[:trained])
    )
    return fit_name_prior(network.name_prior, summaries, held_out, job) if network.name_prior else held_out


def _balance(poolings: Sequence[TokenPooling], features: Tensor, trained: int) -> None:
    """Gives each further encoder's features the variance of the first's."""

    def spread(part: Tensor) -> Tensor:
        return part[:trained].float().var(0).sum().clamp(min=1e-6).sqrt()

    first, *others = features.split([pooling.out_features for pooling in poolings], dim=1)
    for pooling, part in zip(poolings[1:], others, strict=True):
        pooling.scale.copy_(spread(first) / spread(part))
        part.mul_(float(pooling.scale))


ZOOM_BILINEAR = Method(
    "zoom-bilinear",
    "The default. A frozen DINOv2 finds the vessel and zooms in; the classifier is fitted in closed form.",
    ZoomConfig,
    _network,
    _fit,
)
