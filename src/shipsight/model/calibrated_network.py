"""Turns a network's raw output into calibrated probabilities, an unknown score and its reason."""

from copy import copy
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.model.calibration import UNJUDGED_SCORE, UNKNOWN_REASONS, Calibration, EarlyExit, Scale
from shipsight.nn.judge import Judge
from shipsight.nn.networks.base import Network, Output
from shipsight.nn.novelty import Novelty, Unexplained
from shipsight.nn.patches import planar
from shipsight.nn.quality import ViewQuality, view_quality
from shipsight.nn.views import EncodedViews

_FAR, _FAR_WEIGHT = 3.0, 3.0
# A view starts to be poor at the first share of the usual contrast or sharpness, and is wholly so at the second.
_POOR_FROM, _POOR_AT = 0.65, 0.3
# About how far such a view moves a known vessel's score and its distance, in standard deviations.
_POOR_SCORE, _POOR_DISTANCE = 0.8, 2.0


class CalibratedOutput(NamedTuple):
    logits: Tensor  # batch × classes
    probabilities: Tensor
    unknown_score: Tensor  # batch
    reason: Tensor  # batch: the place in UNKNOWN_REASONS of what to blame, should the score pass the threshold
    relative_box: Tensor | None  # batch × 4, in fractions of the picture
    plausibility: Tensor | None  # batch: the judge's factor on a detection score
    embedding: (
        Tensor  # batch × width: the generic features, at unit length. A frozen backbone's owe nothing to training.
    )
    features: Tensor  # batch × width: all that the unknown score reads
    zoomed: Tensor | None = None  # batch: False where it stopped at the glance. None if it never does.


def unknown_score(
    logits: Tensor, unexplained: Unexplained, calibration: Calibration | EarlyExit, poorness: Tensor | float = 0
) -> tuple[Tensor, Tensor]:
    """In standard deviations: the whole score, and the part that is for being far from every training photo."""

    def standard(values: Tensor, scale: Scale) -> Tensor:
        return (values - scale.mean) / scale.spread

    # Novelty tells new vessels from known ones, but it levels off. Distance catches what is no vessel.
    if hasattr(calibration, "forecast"):
        novelty = (glance_terms(logits, unexplained) * torch.as_tensor(calibration.forecast).to(logits)).sum(1)
    else:
        novelty = standard(unexplained.variance, calibration.variance) - standard(logits.amax(1), calibration.top_score)
    distance = standard(unexplained.distance, calibration.distance) - _POOR_DISTANCE * poorness
    far = _FAR_WEIGHT * (distance - _FAR).clamp(min=0)
    return novelty - _POOR_SCORE * poorness + far, far


def glance_terms(logits: Tensor, unexplained: Unexplained) -> Tensor:
    others = unexplained.variance, unexplained.distance, torch.ones_like(unexplained.distance)
    return torch.cat([logits.topk(2).values, torch.stack(others, dim=1)], dim=1)


def margin_of(logits: Tensor) -> Tensor:
    best = logits.topk(2).values
    return best[:, 0] - best[:, 1]


def _shortfall(values: Tensor, usual: float) -> Tensor:
    return ((_POOR_FROM * usual - values) / ((_POOR_FROM - _POOR_AT) * usual + 1e-6)).clamp(0, 1)


class CalibratedNetwork(nn.Module):
    def __init__(
        self, network: Network, novelty: Novelty, calibration: Calibration, judge: Judge | None = None
    ) -> None:
        super().__init__()
        self.network = network
        self.novelty = novelty
        self.calibration = calibration
        self.judge = judge

    def forward(self, images: list[Tensor]) -> CalibratedOutput:
        view = view_quality(images)
        if not self.calibration.early_exit:
            return self._calibrated(view, self.network(images), self.calibration)
        pictures = list(map(planar, images))
        glance, early = self.at_a_glance(pictures, view)
        assert early.zoomed is not None
        if not len(rows := early.zoomed.nonzero()[:, 0]):
            return early
        late = self.zooming_in(
            [pictures[row] for row in rows.tolist()],
            ViewQuality(*(part[rows] for part in view)),
            EncodedViews(*(part[rows] for part in glance)),
        )
        merged = {
            name: getattr(early, name).index_copy(0, rows, new)
            for name, new in late._asdict().items()
            if new is not None
        }
        return early._replace(**merged)

    def thorough(self) -> CalibratedNetwork:
        """The same, always zooming."""
        other = copy(self)
        other.calibration = self.calibration.model_copy(update={"early_exit": None})
        return other

    def at_a_glance(self, pictures: list[Tensor], view: ViewQuality) -> tuple[EncodedViews, CalibratedOutput]:
        """Its `zoomed` marks what can't stand: close calls, and all that may be unknown or a false alarm."""
        network: Any = self.network
        bar, glance = self.calibration.early_exit, network.encoders.locator.glance(pictures)
        assert bar
        early = self._calibrated(view, output := network.classify_glance([glance]), bar)
        doubt = (margin_of(output.logits) <= bar.least_margin) | (early.unknown_score > bar.most_unknown)
        return glance, early._replace(zoomed=doubt if early.plausibility is None else doubt | (early.plausibility < 1))

    def zooming_in(self, pictures: list[Tensor], view: ViewQuality, glance: EncodedViews) -> CalibratedOutput:
        network: Any = self.network
        output = network.classify([network.encoders.locator.zoom(pictures, glance)])
        return self._calibrated(view, output, self.calibration)

    def inspect(self, image: Tensor, answer: dict[str, Any] | None = None) -> dict[str, Any]:
        """One picture's output and maps, and its similarity to each remembered training photo.

        Given the `answer` from other arithmetic, the maps are for its class, and of the views that it used.
        """
        network, label = self.network, None if answer is None else int(answer["probabilities"].argmax())
        scales: Calibration | EarlyExit = self.calibration
        view, look = view_quality([image]), network.inspect
        if bar := self.calibration.early_exit:
            zoomed = self.at_a_glance([planar(image)], view)[1].zoomed if answer is None else answer["zoomed"]
            scales, look = (scales, look) if zoomed else (bar, network.inspect_glance)  # type: ignore[assignment]
        maps = look(image, label)._asdict()
        output = maps.pop("output")
        batches = self._calibrated(view, output, scales)._asdict()
        # The remembered photos were seen with the zoom.
        batches["similarity"] = self.novelty.similarity((network([image]) if scales is bar else output).embedding)
        return maps | {name: batch[0] for name, batch in batches.items() if batch is not None}

    def _calibrated(self, view: ViewQuality, output: Output, scales: Calibration | EarlyExit) -> CalibratedOutput:
        calibration, unexplained = self.calibration, self.novelty(output.embedding)
        usual = calibration.usual_view
        # A covered lens or a speck must be flagged even by a network that takes it for water, or for a kayak.
        blank, tiny = view.span < calibration.blank_below, view.side < usual.least_side
        hazy, blurred = _shortfall(view.contrast, usual.contrast), _shortfall(view.sharpness, usual.sharpness)
        # Haze and mild blur make a photo look new but seldom change its name. Too few pixels do, and get no allowance.
        poorness = torch.maximum(hazy, blurred) * (view.side >= 3 * usual.least_side)
        score, far = unknown_score(output.logits, unexplained, scales, poorness)

        reason = torch.full_like(score, UNKNOWN_REASONS.index("unfamiliar")).long()
        for name, applies in [  # Later ones win.
            ("too_small", blurred > 0),
            ("blank", hazy > blurred),
            ("no_vessel", (far > 0) & (unexplained.cosine < self.network.unrelated_cosine)),
            ("too_small", tiny),
            ("blank", blank),
        ]:
            reason = reason.masked_fill(applies, UNKNOWN_REASONS.index(name))
        legibility = (view.side / (usual.least_side + 1e-9)).clamp(max=1)
        logits = output.logits / scales.temperature * legibility[:, None]
        score = score + UNJUDGED_SCORE * (blank | tiny)
        plausibility = self.judge(self.novelty.directions(output.embedding)) if self.judge else None
        features = output.embedding
        embedding = F.normalize(features[:, self.network.generic].float(), dim=1)
        return CalibratedOutput(logits, logits.softmax(1), score, reason, output.box, plausibility, embedding, features)
