"""The small model that `distill` teaches. Like the default, it is fitted in closed form on a frozen backbone."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.data.splits import balanced_sample
from shipsight.methods.method import Method
from shipsight.nn.backbones import build_backbone
from shipsight.nn.mobile import MobileNetwork, tokens_of
from shipsight.nn.patches import coverage
from shipsight.training.augment import augment
from shipsight.training.devices import run_over
from shipsight.training.job import Evidence, Job, Sample, labels_of
from shipsight.training.linear_probe import fit_probe
from shipsight.training.pretrained import Weights
from shipsight.training.settings import Config, Size, usual_size

_SIDE, _STRIDE = 256, 32
_SAMPLE, _WHITENING = 256, 0.3
_GIST_SHARE = 0.5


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
def _fit(network: MobileNetwork, config: MobileConfig, job: Job) -> Evidence:
    network.to(job.device).eval()
    few = balanced_sample(labels_of(job.train), _SAMPLE)
    _fit_pooling(network, [job.train[at] for at in few], job)

    def describe(batch: list[tuple[int, Tensor]]) -> list[tuple[Tensor, ...]]:
        described: list[tuple[Tensor, ...]] = []
        for number, pixels in batch:
            plain, random = pixels.to(job.device)[None], np.random.default_rng([job.seed, number])
            views = [plain, plain.flip(3), *(augment(plain, "online", random) for _ in range(config.views - 2))]
            maps = network.look(torch.cat(views[: config.views]))
            attention = network.attend(maps)
            _, embedding, box = network.conclude([item[:1] for item in maps], attention[:1])
            assert box is not None
            described.append((network.describe(maps, attention).cpu(), embedding[0].cpu(), box[0].cpu()))
        return described

    samples = job.train + job.val
    features = torch.empty(len(samples), config.views, network.classifier.in_features, dtype=torch.float16)
    embeddings, boxes = [], torch.empty(len(samples), 4)
    described = run_over(enumerate(samples), lambda item: (item[0], _resized(network, item[1])), describe, job.device)
    for row, parts in enumerate(job.progress.track(described, "Describing photos", len(samples))):
        features[row], embedding, boxes[row] = parts
        embeddings.append(embedding)
    balanced = _with_gist_weighted(network, torch.stack(embeddings), few)
    return replace(fit_probe(network.classifier, features, balanced, job, _SAMPLE), boxes=boxes.numpy())


def _with_gist_weighted(network: MobileNetwork, embeddings: Tensor, few: np.ndarray) -> Tensor:
    """Gives the gist a set share of the variance, whatever the scale of the backbone's features."""
    variances = embeddings[few].var(0, correction=0) + 1e-12
    weight = (_GIST_SHARE * variances[: -network.gist_width].sum() / variances[network.gist].sum()).sqrt()
    network.gist_weight.copy_(weight)
    embeddings[:, network.gist] *= weight
    return embeddings


def _resized(network: MobileNetwork, sample: Sample) -> Tensor:
    return network.resize(sample.pixels(network.working_side))


def _fit_pooling(network: MobileNetwork, samples: list[Sample], job: Job) -> None:
    """The principal axes, and by least squares a read-out of whether a place lies in the teacher's box."""

    def look(batch: list[Tensor]) -> list[list[Tensor]]:
        maps = network.look(torch.stack(batch).to(job.device))
        return [[item[at : at + 1].cpu() for item in maps] for at in range(len(batch))]

    seen = list(run_over(samples, lambda sample: _resized(network, sample), look, job.device))
    for tap, pooling in enumerate(network.poolings):
        pooling.fit([tokens_of(maps[tap])[0] for maps in seen], _WHITENING)

    width = network.subject.in_features + 1
    gram, moment = torch.eye(width, dtype=torch.float64), torch.zeros(width, dtype=torch.float64)
    for sample, maps in zip(samples, seen, strict=True):
        box = torch.tensor([(sample.lesson and sample.lesson.box) or (0.0, 0.0, 1.0, 1.0)])
        inside = coverage(box, *maps[-2].shape[2:]).flatten()
        clues = F.pad(network.clues(maps)[0], (0, 1), value=1)
        gram += clues.T @ clues
        moment += clues.T @ (inside / inside.max().clamp(min=1e-6))
    solution = torch.linalg.solve(gram, moment)
    network.subject.load_state_dict({"weight": solution[None, :-1], "bias": solution[-1:]})


MOBILE = Method(
    "mobile",
    "A frozen MobileNet with covariance pooling, for small devices. `distill` teaches this.",
    MobileConfig,
    _network,
    _fit,
)
