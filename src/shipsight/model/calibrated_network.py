"""Turns a network's raw output into calibrated probabilities, an unknown score and its reason."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.model.calibration import UNJUDGED_SCORE, UNKNOWN_REASONS, Calibration, Scale
from shipsight.nn.judge import Judge
from shipsight.nn.networks.base import Network, Output
from shipsight.nn.novelty import Novelty, Unexplained
from shipsight.nn.quality import view_quality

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


def unknown_score(
    logits: Tensor, unexplained: Unexplained, calibration: Calibration, poorness: Tensor | float = 0
) -> tuple[Tensor, Tensor]:
    """In standard deviations: the whole score, and the part that is for being far from every training photo."""

    def standard(values: Tensor, scale: Scale) -> Tensor:
        return (values - scale.mean) / scale.spread

    # The first two terms tell new vessels from known ones, but both level off. Distance catches what is no vessel.
    novelty = standard(unexplained.variance, calibration.variance) - standard(logits.amax(1), calibration.top_score)
    distance = standard(unexplained.distance, calibration.distance) - _POOR_DISTANCE * poorness
    far = _FAR_WEIGHT * (distance - _FAR).clamp(min=0)
    return novelty - _POOR_SCORE * poorness + far, far


def _shortfall(values: Tensor, usual: float) -> Tensor:
    return ((_POOR_FROM * usual - values) / max((_POOR_FROM - _POOR_AT) * usual, 1e-6)).clamp(0, 1)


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
        return self._calibrated(images, self.network(images))

    def inspect(self, image: Tensor) -> dict[str, Any]:
        """One picture's output and maps, and its similarity to each remembered training photo."""
        maps = self.network.inspect(image)._asdict()
        output = maps.pop("output")
        batches = self._calibrated([image], output)._asdict() | {
            "similarity": self.novelty.similarity(output.embedding)
        }
        return maps | {name: batch[0] for name, batch in batches.items() if batch is not None}

    def _calibrated(self, images: list[Tensor], output: Output) -> CalibratedOutput:
        calibration, view, unexplained = self.calibration, view_quality(images), self.novelty(output.embedding)
        usual = calibration.usual_view
        # A covered lens or a speck must be flagged even by a network that takes it for water, or for a kayak.
        blank, tiny = view.span < calibration.blank_below, view.side < usual.least_side
        hazy, blurred = _shortfall(view.contrast, usual.contrast), _shortfall(view.sharpness, usual.sharpness)
        # Haze and mild blur make a photo look new but seldom change its name. Too few pixels do, and get no allowance.
        poorness = torch.maximum(hazy, blurred) * (view.side >= 3 * usual.least_side)
        score, far = unknown_score(output.logits, unexplained, calibration, poorness)

        reason = torch.full_like(score, UNKNOWN_REASONS.index("unfamiliar")).long()
        for name, applies in [  # Later ones win.
            ("too_small", blurred > 0),
            ("blank", hazy > blurred),
            ("no_vessel", (far > 0) & (unexplained.cosine < self.network.unrelated_cosine)),
            ("too_small", tiny),
            ("blank", blank),
        ]:
            reason = reason.masked_fill(applies, UNKNOWN_REASONS.index(name))
        legibility = (view.side / max(usual.least_side, 1)).clamp(max=1)
        logits = output.logits / calibration.temperature * legibility[:, None]
        score = score + UNJUDGED_SCORE * (blank | tiny)
        plausibility = self.judge(self.novelty.directions(output.embedding)) if self.judge else None
        features = output.embedding
        embedding = F.normalize(features[:, self.network.generic].float(), dim=1)
        return CalibratedOutput(logits, logits.softmax(1), score, reason, output.box, plausibility, embedding, features)
