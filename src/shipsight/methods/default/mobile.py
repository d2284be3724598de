"""The small model that `distill` teaches. Like the default, it is fitted in closed form on a frozen backbone."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from shipsight.core.boxes import WHOLE_FRAME
from shipsight.core.errors import ShipsightError
from shipsight.data.splits import balanced_sample
from shipsight.fitting.augment import augment
from shipsight.fitting.closed_form.features import WHITENING
from shipsight.fitting.closed_form.linear_probe import fit_probe
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Job, Sample, labels_of
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import Config, Size, usual_size
from shipsight.methods.method import Method
from shipsight.nn.encoders.backbones import build_backbone
from shipsight.nn.networks.mobile import MobileNetwork, tokens_of
from shipsight.nn.patches import coverage
from shipsight.runtime.devices import freeze_on
from shipsight.runtime.torch_runtime import TorchBatcher

_SIDE, _STRIDE = 256, 32
_SAMPLE = 256
_GENERIC_SHARE = 0.5


class MobileConfig(Config):
    BACKBONES: ClassVar[str] = "^mobilenetv3_large"

    backbone: str = "mobilenetv3_large_100.ra_in1k"
    size: Size = None
    axes: int = Field(64, ge=4, le=128)
    views: int = Field(2, ge=1, le=16)

    def fitted_to(self, job: Job) -> Self:
        if self.size and any(side % _STRIDE for side in self.size):
            raise ShipsightError(f"the size of this network must be in multiples of {_STRIDE}")
        return self.model_copy(update={"size": self.size or usual_size(job, _SIDE, _STRIDE)})


def _network(config: MobileConfig, classes: int, weights: Weights) -> MobileNetwork:
    assert config.size
    if not config.suits(config.backbone):
        raise ShipsightError(f"this method needs a MobileNetV3-Large backbone, not {config.backbone}")
    backbone = build_backbone(config.backbone)
    weights.fill_backbone(backbone)
    return MobileNetwork(backbone, classes, config.size, config.axes)


@torch.no_grad()
def _fit(network: MobileNetwork, config: MobileConfig, job: Job) -> HeldOutOutputs:
    freeze_on(network, job.device)
    few = balanced_sample(labels_of(job.train), _SAMPLE)
    _fit_pooling(network, [job.train[at] for at in few], job)

    def extract(batch: list[tuple[int, Tensor]]) -> list[tuple[Tensor, ...]]:
        extracted: list[tuple[Tensor, ...]] = []
        for number, pixels in batch:
            plain, random = pixels.to(job.device)[None], np.random.default_rng([job.seed, number])
            views = [plain, plain.flip(3), *(augment(plain, "online", random) for _ in range(config.views - 2))]
            maps = network.encode(torch.cat(views[: config.views]))
            attention = network.attention(maps)
            _, embedding, box = network.classify([item[:1] for item in maps], attention[:1])
            assert box is not None
            extracted.append((network.pool(maps, attention).cpu(), embedding[0].cpu(), box[0].cpu()))
        return extracted

    samples = job.train + job.val
    features = torch.empty(len(samples), config.views, network.classifier.in_features, dtype=torch.float16)
    embeddings, boxes = [], torch.empty(len(samples), 4)
    extracted = TorchBatcher(job.device).map(
        enumerate(samples), lambda item: (item[0], _resized(network, item[1])), extract
    )
    for row, parts in enumerate(job.progress.track(extracted, "Describing photos", len(samples))):
        features[row], embedding, boxes[row] = parts
        embeddings.append(embedding)
    balanced = _with_generic_weighted(network, torch.stack(embeddings), few)
    return replace(fit_probe(network.classifier, features, balanced, job, _SAMPLE), boxes=boxes.numpy())


def _with_generic_weighted(network: MobileNetwork, embeddings: Tensor, few: np.ndarray) -> Tensor:
    """Gives the generic features a set share of the variance, whatever the scale of the backbone's."""
    variances = embeddings[few].var(0, correction=0) + 1e-12
    weight = (_GENERIC_SHARE * variances[: network.generic.start].sum() / variances[network.generic].sum()).sqrt()
    network.generic_weight.copy_(weight)
    embeddings[:, network.generic] *= weight
    return embeddings


def _resized(network: MobileNetwork, sample: Sample) -> Tensor:
    return network.resize(sample.pixels(network.working_side))


def _fit_pooling(network: MobileNetwork, samples: list[Sample], job: Job) -> None:
    """The principal axes, and by least squares a read-out of whether a place lies in the teacher's box."""

    def encode(batch: list[Tensor]) -> list[list[Tensor]]:
        maps = network.encode(torch.stack(batch).to(job.device))
        return [[item[at : at + 1].cpu() for item in maps] for at in range(len(batch))]

    encoded = list(TorchBatcher(job.device).map(samples, lambda sample: _resized(network, sample), encode))
    for tap, pooling in enumerate(network.poolings):
        pooling.fit([tokens_of(maps[tap])[0] for maps in encoded], WHITENING)

    width = network.attention.linear.in_features + 1
    gram, moment = torch.eye(width, dtype=torch.float64), torch.zeros(width, dtype=torch.float64)
    for sample, maps in zip(samples, encoded, strict=True):
        box = torch.tensor([(sample.teacher_output and sample.teacher_output.box) or WHOLE_FRAME])
        inside = coverage(box, *maps[-2].shape[2:]).flatten()
        local = F.pad(network.attention.local_features(maps)[0], (0, 1), value=1)
        gram += local.T @ local
        moment += local.T @ (inside / inside.max().clamp(min=1e-6))
    solution = torch.linalg.solve(gram, moment)
    network.attention.linear.load_state_dict({"weight": solution[None, :-1], "bias": solution[-1:]})


MOBILE = Method(
    "mobile",
    "A frozen MobileNet with covariance pooling, for small devices. `distill` teaches this.",
    MobileConfig,
    _network,
    _fit,
)
