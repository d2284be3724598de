"""From held-out outputs to an estimate of accuracy."""

import numpy as np

from shipsight.data.splits import groups_per_class
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Sample, bursts_of, groups_of, labels_of
from shipsight.metrics import Interval, macro_accuracy, share_with_interval
from shipsight.model.report import ClassEstimate, TrainingReport, Trust

# Even with no errors, fewer independent photos than this leave a class's interval wider than 35 points.
TOO_FEW = 8


def estimate(
    held_out: HeldOutOutputs, train: list[Sample], classes: list[str], method: str, temperature: float
) -> TrainingReport:
    scored = _scored(held_out, train)
    labels, groups = labels_of(held_out.samples)[scored], groups_of(held_out.samples)[scored]
    logits = held_out.logits if held_out.teacher_free_logits is None else held_out.teacher_free_logits
    confidence, predicted = (part.numpy()[scored] for part in (logits / temperature).softmax(1).max(1))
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

    enough = bool(fairly_scored(held_out, train).any())
    overall, interval = (
        _over_all_classes(labels, predicted, groups, held_out) if enough and classes[1:] else (None, None)
    )
    return TrainingReport(
        method=method,
        photos=len(train),
        groups=len(np.unique(groups_of(train))),
        estimated_macro_accuracy=overall,
        interval=interval,
        calibrated=enough,
        basis=f"Estimated by {held_out.basis}. It assumes the same camera and conditions as these photos.",
        per_class=[of_class(index) for index in range(len(classes))],
        trust=Trust.among(confidence, predicted == labels) if overall is not None else [],
    )


def fairly_scored(held_out: HeldOutOutputs, train: list[Sample]) -> np.ndarray:
    """A mask of the outputs that figures may rest on. It is empty unless they speak for most of the classes."""
    scored = _scored(held_out, train)
    return scored & (2 * len(np.unique(labels_of(held_out.samples)[scored])) > held_out.logits.shape[1])


def _scored(held_out: HeldOutOutputs, train: list[Sample]) -> np.ndarray:
    """A photo says nothing of accuracy if leaving out its group left out all of its class's labels."""
    teaching: dict[int, set[int]] = {}
    for sample in train:
        if not sample.pseudo_labelled:
            teaching.setdefault(sample.label, set()).add(sample.group)
    fair = [teaching.get(sample.label) != {sample.group} and not sample.pseudo_labelled for sample in held_out.samples]
    return np.array(fair) & (not held_out.in_sample)


def _over_all_classes(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, held_out: HeldOutOutputs
) -> tuple[float, Interval]:
    """An unscored class with n different views counts as n / (n + 1) as accurate as the rest. It may be 0 to 1."""
    accuracy, (low, high) = macro_accuracy(labels, predicted, groups)
    classes, labelled = held_out.logits.shape[1], [sample for sample in held_out.samples if not sample.pseudo_labelled]
    views = groups_per_class(labels_of(labelled), bursts_of(labelled), classes).clip(min=1)
    scored = np.isin(range(classes), labels)
    return accuracy * float(np.where(scored, 1, views / (views + 1)).mean()), (low * float(scored.mean()), high)
