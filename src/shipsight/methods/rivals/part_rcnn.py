"""Part-based R-CNN (Zhang et al., 2014): detects the object and its parts, and classifies their joined features."""

from dataclasses import replace
from itertools import combinations, product
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from torchvision.ops import box_iou

from shipsight.core.errors import ShipsightError
from shipsight.core.images import clipped, image_size
from shipsight.fitting.gradient.stages import Batches, Stage, own_stage
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Job, Sample
from shipsight.fitting.settings import published
from shipsight.methods.gradient import OwnLossConfig, trunk_method
from shipsight.nn.encoders.body import Features, ScoringBody
from shipsight.nn.encoders.trunk import Trunk, averaged
from shipsight.nn.losses import hinge_loss
from shipsight.nn.networks.classifier import Classifier
from shipsight.nn.patches import cells_of, coverage

_GRID, _BINS = 6, 4
_POSITIVE_OVERLAP, _NEGATIVE_OVERLAP = 0.7, 0.3
_OVERHANG, _PRIOR_POWER, _FEATURE_POWER, _FEATURE_LENGTH = 0.03, 0.1, 0.3, 10
# A box cut out tightly leaves a detector nothing to find, so training photos show more of their surroundings.
_MARGINS = (0.05, 0.25, 0.6)


class PartRcnnConfig(OwnLossConfig):
    PAPER: ClassVar[dict[str, Any]] = published("vgg16.tv_in1k")

    parts: int | None = Field(None, ge=0, le=2)  # by default, as many as the data marks

    def fitted_to(self, job: Job) -> Self:
        marked = max(len(sample.example.marked) for sample in job.train)
        if not marked:
            raise ShipsightError(
                "part-rcnn needs boxes, and this data has neither boxes nor parts; choose another method"
            )
        parts = marked - 1 if self.parts is None else min(self.parts, marked - 1)
        if not parts:
            job.progress.say("There are boxes but no parts, so this is an object-only R-CNN.")
        return super().fitted_to(job).model_copy(update={"parts": parts})


def proposal_grid() -> Tensor:
    spans = list(combinations(range(_GRID + 1), 2))
    return torch.tensor([(x0, y0, x1, y1) for (x0, x1), (y0, y1) in product(spans, spans)]) / _GRID


def within(parts: Tensor, objects: Tensor) -> Tensor:
    """Corners as fractions of the object's box."""
    corner, extent = objects[..., :2], objects[..., 2:] - objects[..., :2]
    return (parts - torch.cat([corner, corner], dim=-1)) / torch.cat([extent, extent], dim=-1)


class Detectors(nn.Module):
    """A linear SVM for the object and for each part, on a proposal's features and those of its surroundings."""

    proposals: Tensor
    bins: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, like: Tensor, parts: int) -> None:
        super().__init__()
        self.register_buffer("proposals", proposal_grid(), persistent=False)
        corner, extent = self.proposals[:, None, :2], (self.proposals[:, 2:] - self.proposals[:, :2])[:, None]
        cells = (2 * cells_of(torch.tensor(_BINS), torch.tensor(_BINS), _BINS**2) - 0.5) * extent.repeat(1, 1, 2)
        bins = coverage((corner.repeat(1, 1, 2) + cells).flatten(0, 1), *like.shape[2:])
        self.register_buffer("bins", bins.view(len(self.proposals), -1), persistent=False)
        # Pooling and scoring are both linear, so scoring each place first gives the same result for far less work.
        self.filters = nn.Conv2d(like.shape[1], (1 + parts) * _BINS**2, 1)
        self.bias = nn.Parameter(torch.zeros(1 + parts, 1))
        self.register_buffer("mean", torch.zeros(parts, 4))
        self.register_buffer("spread", torch.ones(parts, 4))

    def forward(self, maps: Tensor) -> Tensor:
        """batch × detectors × proposals."""
        local = self.filters(_FEATURE_LENGTH * F.normalize(maps.float(), dim=1))
        return (local.unflatten(1, (len(self.bias), -1)).flatten(2) @ self.bins.T).float() + self.bias

    def choose(self, scores: Tensor) -> Tensor:
        """batch × detectors × 4: the boxes that are likeliest together, each part inside the object."""
        joint, choices = F.logsigmoid(scores[:, 0]), []
        for part in range(len(self.mean)):
            objects, parts = self.proposals[:, None], self.proposals[None]
            prior = -((within(parts, objects) - self.mean[part]) / self.spread[part]).square().sum(2) / 2
            overhang = torch.cat([objects[..., :2] - parts[..., :2], parts[..., 2:] - objects[..., 2:]], 2).amax(2)
            best = (F.logsigmoid(scores[:, 1 + part, None]) + _PRIOR_POWER * prior - 1e6 * (overhang > _OVERHANG)).max(
                2
            )
            joint = joint + best.values
            choices.append(best.indices)
        chosen = joint.argmax(1, keepdim=True)
        return self.proposals[torch.cat([chosen, *(item.gather(1, chosen) for item in choices)], dim=1)]

    def loss(self, maps: Tensor, marks: Tensor, labels: Tensor) -> Tensor:
        scores, known = self(maps), marks.isfinite().all(2, keepdim=True)
        overlap = box_iou(marks.nan_to_num().flatten(0, 1), self.proposals).view_as(scores)
        positive = known & (overlap >= overlap.amax(2, keepdim=True).clamp(max=_POSITIVE_OVERLAP))
        negative = known & (overlap <= _NEGATIVE_OVERLAP) & ~positive
        terms = [
            (F.relu(1 - sign * scores) * side).sum() / side.sum().clamp(min=1)
            for sign, side in [(1, positive), (-1, negative)]
        ]
        return terms[0] + terms[1]

    def fit_prior(self, batches: Batches) -> None:
        """A Gaussian on where each part lies within the object."""
        marks = torch.cat([inputs[-1] for inputs, _ in batches])
        places = within(marks[:, 1:], marks[:, :1])
        self.mean.copy_(places.nanmean(0).nan_to_num(0.5))
        self.spread.copy_((places - self.mean).square().nanmean(0).sqrt().nan_to_num(1).clamp(min=0.1))


class PartBased(ScoringBody):
    def __init__(self, config: PartRcnnConfig, trunk: Trunk, classes: int) -> None:
        super().__init__()
        assert config.size
        parts = config.parts or 0
        self.trunk, self.whole = trunk, nn.Linear(trunk.width, classes)
        self.detectors = Detectors(trunk.probe(config.size)[1], parts)
        self.svm = nn.Linear((2 + parts) * trunk.width, classes)

    def forward(self, batch: Tensor) -> Features:
        middle, maps = self.trunk(batch)
        joined, boxes = self.describe(maps)
        return Features(self.svm(joined), averaged(maps), box=boxes[:, 0], middle=middle)

    def describe(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        boxes = self.detectors.choose(self.detectors(maps))
        weights = coverage(boxes.flatten(0, 1), *maps.shape[2:]).view(*boxes.shape[:2], -1)
        regions = torch.cat([averaged(maps)[:, None].float(), (weights @ maps.float().flatten(2).mT).float()], dim=1)
        powered = regions * (regions.abs() + 1e-3) ** (_FEATURE_POWER - 1)
        return _FEATURE_LENGTH * F.normalize(powered, dim=2).flatten(1), boxes


def _marks(sample: Sample, boxes: int) -> Tensor:
    """The object and its parts in fractions of what the network sees, or NaN where one isn't marked."""
    example, size = sample.example, image_size(sample.example.path)
    listed = [box or (torch.nan,) * 4 for box in (*example.marked, *[None] * boxes)[:boxes]]
    return within(torch.tensor(listed).float(), torch.tensor(clipped(example.region or (0, 0, *size), *size)))


def _stages(network: Classifier, config: PartRcnnConfig, job: Job) -> list[Stage]:
    body, fresh = network.body, 1 / config.usual_rate()
    marks = {sample: _marks(sample, len(body.detectors.bias)) for sample in job.train}

    def whole_loss(batch: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(body.whole(averaged(body.trunk(batch)[1])), labels)

    return [
        own_stage("Fine-tuning", network, config, [body.trunk, body.whole], whole_loss, logits=None),
        own_stage(
            "Training the detectors",
            network,
            config,
            [body.detectors],
            body.detectors.loss,
            rate=fresh,
            logits=None,
            encode=lambda batch: body.trunk(batch)[1:],
            initialise=body.detectors.fit_prior,
            annotate=marks.__getitem__,
            augmented=False,
        ),
        own_stage(
            "Training the classifier",
            network,
            config,
            [body.svm],
            lambda joined, labels: hinge_loss(body.svm(joined), labels),
            length=2,
            rate=fresh,
            logits=lambda inputs: body.svm(*inputs).float(),
            encode=lambda batch: body.describe(body.trunk(batch)[1])[:1],
        ),
    ]


_ON_GIVEN_CUTS = trunk_method(
    "part-rcnn",
    "Detects the object and its parts, and classifies them together. Needs boxes.",
    PartRcnnConfig,
    PartBased,
    _stages,
)


def _fit(network: Classifier, config: PartRcnnConfig, job: Job) -> HeldOutOutputs:
    def widened(at: int, sample: Sample) -> Sample:
        margin = _MARGINS[at % len(_MARGINS)] if sample.example.margin else 0
        return replace(sample, example=replace(sample.example, margin=margin))

    return _ON_GIVEN_CUTS.fit(network, config, replace(job, train=[widened(*item) for item in enumerate(job.train)]))


PART_RCNN = replace(_ON_GIVEN_CUTS, fit=_fit)
