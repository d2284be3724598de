"""From held-out outputs to a temperature, an unknown threshold and an estimate of accuracy."""

import numpy as np
import torch
from torch import Tensor

from shipsight.core.metadata import Calibration, Preprocessing, Scale
from shipsight.core.metrics import macro_accuracy, share_with_interval
from shipsight.core.results import ClassEstimate, TrainingReport
from shipsight.data.splits import groups_per_class
from shipsight.nn.network import Network
from shipsight.nn.novelty import Novelty
from shipsight.nn.verdict import unknown_score
from shipsight.training.job import Evidence, Sample, groups_of, labels_of
from shipsight.training.temperature import fit_temperature

# Even with no errors, fewer independent photos than this leave a class's interval wider than 35 points.
TOO_FEW = 8
_STORED_SCORES = 999
BLANK_LEVELS = 12


def calibrate(evidence: Evidence, train: list[Sample], gist: slice, unknown_rate: float) -> tuple[Novelty, Calibration]:
    fair = _fairly_scored(evidence, train)
    if calibrated := bool(fair.any()):
        temperature, _ = fit_temperature(evidence.scores[fair].numpy(), labels_of(evidence.samples)[fair])
    else:
        # Nothing to go on. The photos then count as known, which makes the threshold lenient.
        temperature, fair = evidence.fallback_temperature, ~fair
    novelty = Novelty.remembering(evidence.memory, gist)
    groups, remembered = (torch.from_numpy(groups_of(part)) for part in (evidence.samples, evidence.remembered))
    variance, distance = (part[fair] for part in novelty.without_own_group(evidence.embeddings, groups, remembered))
    scores = evidence.scores[fair]
    calibration = Calibration(
        temperature=temperature,
        calibrated=calibrated,
        top_score=_scale(scores.amax(1)),
        variance=_scale(variance),
        distance=_scale(distance),
        blank_below=min(BLANK_LEVELS, min(sample.contrast for sample in train) / 2),
        known_scores=[0],
        unknown_rate=unknown_rate,
    )
    known = unknown_score(scores, variance, distance, calibration).sort().values.numpy()
    if len(known) > _STORED_SCORES:
        known = np.quantile(known, np.arange(1, _STORED_SCORES + 1) / (_STORED_SCORES + 1))
    return novelty, calibration.model_copy(update={"known_scores": known.tolist()})


def estimate(evidence: Evidence, train: list[Sample], classes: list[str], method: str) -> TrainingReport:
    fair = _fairly_scored(evidence, train)
    labels, groups = labels_of(evidence.samples)[fair], groups_of(evidence.samples)[fair]
    predicted = evidence.scores.argmax(1).numpy()[fair]
    photos = np.bincount(labels_of(train), minlength=len(classes))
    class_groups = groups_per_class(labels_of(train), groups_of(train), len(classes))

    def of_class(index: int) -> ClassEstimate:
        own = labels == index
        mistakes = predicted[own & (predicted != index)]
        accuracy, interval = share_with_interval(predicted[own] == index, groups[own]) if own.any() else (None, None)
        return ClassEstimate(
            label=classes[index],
            photos=photos[index],
            groups=class_groups[index],
            accuracy=accuracy,
            interval=interval,
            too_few=len(np.unique(groups[own])) < TOO_FEW,
            confused_with=classes[np.bincount(mistakes).argmax()] if len(mistakes) else None,
        )

    overall, interval = macro_accuracy(labels, predicted, groups) if fair.any() else (None, None)
    return TrainingReport(
        method=method,
        photos=len(train),
        groups=len(np.unique(groups_of(train))),
        estimated_macro_accuracy=overall,
        interval=interval,
        calibrated=fair.any(),
        basis=f"Estimated by {evidence.basis}. It assumes the same camera and conditions as these photos.",
        per_class=[of_class(index) for index in range(len(classes))],
    )


def preprocessing_of(network: Network) -> Preprocessing:
    mean, std = (part.flatten().tolist() for part in (network.mean, network.std))
    return Preprocessing(working_side=network.working_side, mean=mean, std=std)


def _fairly_scored(evidence: Evidence, train: list[Sample]) -> np.ndarray:
    """A photo says nothing of accuracy if leaving out its group left out its whole class."""
    teaching: dict[int, set[int]] = {}
    for sample in train:
        teaching.setdefault(sample.label, set()).add(sample.group)
    fair = [teaching.get(sample.label) != {sample.group} and not sample.guessed for sample in evidence.samples]
    return np.array(fair) & evidence.held_out


def _scale(values: Tensor) -> Scale:
    mean = float(values.mean())
    # A handful of look-alike photos would otherwise make every real difference seem enormous.
    return Scale(mean=mean, spread=max(float(values.std(correction=0)), 0.02))
