"""From held-out outputs to a temperature and an unknown threshold."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from shipsight.core.metadata import Calibration, Preprocessing, Scale, UsualView
from shipsight.data.splits import balanced_sample
from shipsight.nn.network import Network
from shipsight.nn.novelty import Novelty
from shipsight.nn.verdict import unknown_score
from shipsight.nn.view import view_quality
from shipsight.recognizer.estimate import fairly_scored
from shipsight.training.devices import run_over
from shipsight.training.job import Evidence, Sample, bursts_of, labels_of
from shipsight.training.temperature import fit_temperature

_STORED_SCORES = 999
BLANK_LEVELS = 12
# Shrunk to this many pixels, photos lose a quarter of their accuracy, and below it they soon lose half.
LEAST_SIDE = 40
_VIEW_PHOTOS, _VIEW_SIDE = 48, 256


def calibrate(evidence: Evidence, train: list[Sample], gist: slice, unknown_rate: float) -> tuple[Novelty, Calibration]:
    fair = fairly_scored(evidence, train)
    calibrated, temperature = bool(fair.any()), evidence.fallback_temperature
    if calibrated:
        temperature, _ = fit_temperature(evidence.scores[fair].numpy(), labels_of(evidence.samples)[fair])
    scores, fair = _known_photos(evidence, fair)
    novelty = Novelty.remembering(evidence.memory, gist)
    unexplained = novelty.without_own_group(
        evidence.embeddings[fair], bursts_of(evidence.samples)[fair], evidence.memory, bursts_of(evidence.remembered)
    )
    calibration = Calibration(
        temperature=temperature,
        calibrated=calibrated,
        top_score=_scale(scores.amax(1)),
        variance=_scale(unexplained.variance),
        distance=_scale(unexplained.distance),
        blank_below=min(BLANK_LEVELS, min(sample.contrast for sample in train) / 2),
        usual_view=_usual_view(train),
        known_scores=[0],
        unknown_rate=unknown_rate,
    )
    known = unknown_score(scores, unexplained, calibration)[0].sort().values.numpy()
    # Left-out photos already look a little strange, as their class is one short. They need no conformal margin on top.
    if len(known) > _STORED_SCORES or evidence.burst_scores is not None:
        known = np.quantile(known, np.arange(1, _STORED_SCORES + 1) / (_STORED_SCORES + 1))
    return novelty, calibration.model_copy(update={"known_scores": known.tolist()})


def preprocessing_of(network: Network) -> Preprocessing:
    mean, std = (part.flatten().tolist() for part in (network.mean, network.std))
    return Preprocessing(working_side=network.working_side, mean=mean, std=std)


def _known_photos(evidence: Evidence, fair: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The scores that set the threshold, and a mask of whose they are."""
    scores = evidence.scores
    if evidence.burst_scores is not None:
        # A named group can be half of its class. Without all of it, a photo looks far stranger than new ones will.
        by_burst = [replace(sample, group=sample.burst) for sample in evidence.samples]
        scores, fair = evidence.burst_scores, fair | fairly_scored(replace(evidence, samples=by_burst), by_burst)
    # With nothing to go on, every photo counts, which makes the threshold lenient.
    known = fair if fair.any() else ~fair
    return scores[known], known


def _usual_view(train: list[Sample]) -> UsualView:
    few = [train[at] for at in balanced_sample(labels_of(train), _VIEW_PHOTOS)]
    views = run_over(
        few, lambda sample: sample.pixels(_VIEW_SIDE), lambda one: [view_quality(one)], torch.device("cpu")
    )
    _, side, contrast, sharpness = (float(torch.cat(values).median()) for values in zip(*views, strict=True))
    # A model that was taught with small pictures can be asked about them.
    return UsualView(least_side=min(LEAST_SIDE, side / 2), contrast=contrast, sharpness=sharpness)


def _scale(values: Tensor) -> Scale:
    mean = float(values.mean())
    # A handful of look-alike photos would otherwise make every real difference seem enormous.
    return Scale(mean=mean, spread=max(float(values.std(correction=0)), 0.02))
