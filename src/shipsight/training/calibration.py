"""From held-out outputs to a temperature and an unknown threshold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shipsight.core.boxes import WHOLE_FRAME, as_boxes
from shipsight.data.splits import balanced_sample, members_of
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Sample, bursts_of, labels_of
from shipsight.fitting.temperature import fit_temperature
from shipsight.model.calibrated_network import unknown_score
from shipsight.model.calibration import Calibration, Scale, UsualView
from shipsight.model.metadata import Preprocessing
from shipsight.nn.networks.base import Network
from shipsight.nn.novelty import Novelty
from shipsight.nn.quality import view_quality
from shipsight.runtime.devices import CPU
from shipsight.runtime.torch_runtime import TorchBatcher
from shipsight.training.estimate import fairly_scored

_STORED_SCORES = 999
BLANK_LEVELS = 12
# Shrunk to this many pixels, photos lose a quarter of their accuracy, and below it they soon lose half.
LEAST_SIDE, _LEAST_EVER = 40, 16
_VIEW_PHOTOS, _VIEW_SIDE = 48, 256


class ViewLimits(NamedTuple):
    """What a picture's own quality is held to."""

    blank_below: float
    usual_view: UsualView

    @classmethod
    def of(cls, train: list[Sample]) -> ViewLimits:
        return cls(min(BLANK_LEVELS, min(sample.contrast for sample in train) / 2), _usual_view(train))


def calibrate(
    held_out: HeldOutOutputs, train: list[Sample], novelty: Novelty, limits: ViewLimits, unknown_rate: float
) -> Calibration:
    fair = fairly_scored(held_out, train)
    calibrated, temperature = bool(fair.any()), held_out.fallback_temperature
    if calibrated:
        temperature, _ = fit_temperature(held_out.logits[fair].numpy(), labels_of(held_out.samples)[fair])
    logits, fair = _known_photos(held_out, fair)
    unexplained = novelty.without_own_group(
        held_out.embeddings[fair], bursts_of(held_out.samples)[fair], held_out.memory, bursts_of(held_out.remembered)
    )
    calibration = Calibration(
        temperature=temperature,
        calibrated=calibrated,
        top_score=scale_of(logits.amax(1)),
        variance=scale_of(unexplained.variance),
        distance=scale_of(unexplained.distance),
        **limits._asdict(),
        known_scores=[0],
        unknown_rate=unknown_rate,
    )
    known = unknown_score(logits, unexplained, calibration)[0].sort().values.numpy()
    # Left-out photos already look a little strange, as their class is one short. They need no conformal margin on top.
    if len(known) > _STORED_SCORES or held_out.burst_logits is not None:
        known = np.quantile(known, np.arange(1, _STORED_SCORES + 1) / (_STORED_SCORES + 1))
    return calibration.model_copy(update={"known_scores": known.tolist()})


def preprocessing_of(network: Network) -> Preprocessing:
    mean, std = (part.flatten().tolist() for part in (network.mean, network.std))
    return Preprocessing(working_side=network.working_side, mean=mean, std=std)


def _known_photos(held_out: HeldOutOutputs, fair: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The logits that set the threshold, and a mask of whose they are."""
    logits = held_out.logits
    if held_out.burst_logits is not None:
        # A named group can be half of its class. Without all of it, a photo looks far stranger than new ones will.
        by_burst = [replace(sample, group=sample.burst) for sample in held_out.samples]
        logits, fair = held_out.burst_logits, fair | fairly_scored(replace(held_out, samples=by_burst), by_burst)
    # With nothing to go on, every photo counts, which makes the threshold lenient.
    known = fair if fair.any() else ~fair
    return logits[known], known


def _usual_view(train: list[Sample]) -> UsualView:
    few = [train[at] for at in balanced_sample(labels_of(train), _VIEW_PHOTOS)]
    views = TorchBatcher(CPU).map(few, lambda sample: sample.pixels(_VIEW_SIDE), lambda one: [view_quality(one)])
    _, side, contrast, sharpness = (float(torch.cat(values).median()) for values in zip(*views, strict=True))
    # A model that was taught with small pictures can be asked about them.
    # With one class there is nothing to ask, and each small crop would only cost time.
    least = min(LEAST_SIDE, side / 2, _least_boxed(train)) if labels_of(train).any() else LEAST_SIDE
    return UsualView(least_side=least, contrast=contrast, sharpness=sharpness)


def _least_boxed(train: list[Sample]) -> float:
    """Among boxes, one class may be small, such as buoys, and the others large."""
    boxed = [sample for sample in train if sample.example.box]
    if not boxed:
        return np.inf
    boxes = as_boxes(sample.example.box or WHOLE_FRAME for sample in boxed)
    sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
    return max(_LEAST_EVER, min(np.quantile(sides[own], 0.1) for own in members_of(labels_of(boxed))))


def scale_of(values: Tensor) -> Scale:
    mean = float(values.mean())
    # A handful of look-alike photos would otherwise make every real difference seem enormous.
    return Scale(mean=mean, spread=max(float(values.std(correction=0)), 0.02))
