"""From held-out outputs to an estimate of accuracy."""

import numpy as np

from shipsight.core.metrics import Interval, macro_accuracy, share_with_interval
from shipsight.core.results import ClassEstimate, TrainingReport
from shipsight.data.splits import groups_per_class
from shipsight.training.job import Evidence, Sample, bursts_of, groups_of, labels_of

# Even with no errors, fewer independent photos than this leave a class's interval wider than 35 points.
TOO_FEW = 8


def estimate(evidence: Evidence, train: list[Sample], classes: list[str], method: str) -> TrainingReport:
    scored = _scored(evidence, train)
    labels, groups = labels_of(evidence.samples)[scored], groups_of(evidence.samples)[scored]
    scores = evidence.scores if evidence.untaught_scores is None else evidence.untaught_scores
    predicted = scores.argmax(1).numpy()[scored]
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

    enough = bool(fairly_scored(evidence, train).any())
    overall, interval = _over_all_classes(labels, predicted, groups, evidence) if enough else (None, None)
    return TrainingReport(
        method=method,
        photos=len(train),
        groups=len(np.unique(groups_of(train))),
        estimated_macro_accuracy=overall,
        interval=interval,
        calibrated=enough,
        basis=f"Estimated by {evidence.basis}. It assumes the same camera and conditions as these photos.",
        per_class=[of_class(index) for index in range(len(classes))],
    )


def fairly_scored(evidence: Evidence, train: list[Sample]) -> np.ndarray:
    """A mask of the outputs that figures may rest on. It is empty unless they speak for most of the classes."""
    scored = _scored(evidence, train)
    return scored & (2 * len(np.unique(labels_of(evidence.samples)[scored])) > evidence.scores.shape[1])


def _scored(evidence: Evidence, train: list[Sample]) -> np.ndarray:
    """A photo says nothing of accuracy if leaving out its group left out all of its class's labels."""
    teaching: dict[int, set[int]] = {}
    for sample in train:
        if not sample.guessed:
            teaching.setdefault(sample.label, set()).add(sample.group)
    fair = [teaching.get(sample.label) != {sample.group} and not sample.guessed for sample in evidence.samples]
    return np.array(fair) & evidence.held_out


def _over_all_classes(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, evidence: Evidence
) -> tuple[float, Interval]:
    """An unscored class with n different views counts as n / (n + 1) as accurate as the rest. It may be 0 to 1."""
    accuracy, (low, high) = macro_accuracy(labels, predicted, groups)
    classes, labelled = evidence.scores.shape[1], [sample for sample in evidence.samples if not sample.guessed]
    views = groups_per_class(labels_of(labelled), bursts_of(labelled), classes).clip(min=1)
    scored = np.isin(range(classes), labels)
    return accuracy * float(np.where(scored, 1, views / (views + 1)).mean()), (low * float(scored.mean()), high)
