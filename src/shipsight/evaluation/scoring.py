"""Compares a model's answers with labels."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shipsight import metrics
from shipsight.core.errors import Unreadable
from shipsight.core.progress import Progress
from shipsight.core.words import some
from shipsight.data.examples import Dataset
from shipsight.data.labels import label_key
from shipsight.data.splits import outside_groups_of
from shipsight.evaluation.labelled_set import LabelledSet, note_on_training_photos
from shipsight.evaluation.results import ClassResult, Evaluation, UntaughtClass
from shipsight.inference.predict import answers
from shipsight.model.model import Model
from shipsight.model.report import Trust

_OUTCOME = [("predicted", int), ("confidence", float), ("unknown", bool)]


@dataclass(frozen=True)
class Scored:
    """A model's answer for each example."""

    dataset: Dataset
    classes: list[str]
    names: np.ndarray  # the true labels
    outcomes: np.ndarray  # `predicted` is -1 for a photo that could not be read
    groups: np.ndarray
    trained_on: np.ndarray

    @cached_property
    def new(self) -> np.ndarray:
        return outside_groups_of(self.trained_on, self.groups)

    @cached_property
    def labels(self) -> np.ndarray:
        """-1 for a class that the model was never taught."""
        index_of = {label_key(name): index for index, name in enumerate(self.classes)}
        return np.array([index_of.get(label_key(name), -1) for name in self.names])

    @cached_property
    def taught(self) -> np.ndarray:
        return (self.outcomes["predicted"] >= 0) & (self.labels >= 0)

    @cached_property
    def counted(self) -> np.ndarray:
        """What the figures rest on: new photos of taught classes, or training photos if there is nothing else."""
        return self.taught & self.new if (self.taught & self.new).any() else self.taught

    @cached_property
    def correct(self) -> np.ndarray:
        return self.outcomes["predicted"] == self.labels


def score(model: Model, photos: LabelledSet, unknown_rate: float | None, progress: Progress) -> Scored:
    index_of, crops = {name: index for index, name in enumerate(model.classes)}, photos.crops
    outcomes = np.full(len(crops), -1).astype(_OUTCOME)
    for position, answer in enumerate(progress.track(answers(model, crops, unknown_rate), "Recognising", len(crops))):
        if isinstance(answer, Unreadable):
            photos.dataset.unreadable.append(answer)
        else:
            outcomes[position] = index_of[answer.label], answer.confidence, answer.unknown
    groups = photos.grouping.groups
    return Scored(photos.dataset, model.classes, photos.names, outcomes, groups, photos.trained_on(model))


def summarise(scored: Scored) -> Evaluation:
    dataset, classes, names, outcomes = scored.dataset, scored.classes, scored.names, scored.outcomes
    labels, counted, untaught = scored.labels, scored.counted, (scored.outcomes["predicted"] >= 0) & ~scored.taught
    result = Evaluation(
        photos=counted.sum(),
        classes=classes,
        confusion_matrix=metrics.confusion_matrix(
            labels[counted], outcomes["predicted"][counted], len(classes)
        ).tolist(),
        unseen_classes=[
            _untaught(name, outcomes[untaught & (names == name)], classes) for name in sorted(set(names[untaught]))
        ],
        trained_on=scored.trained_on.sum(),
        left_out=(scored.taught & ~counted).sum(),
        on_training_photos=(counted & ~scored.new).any(),
        notes=dataset.notes,
        unreadable=dataset.unreadable,
    )
    if counted.any():
        _add_figures(result, labels[counted], outcomes[counted], scored.groups[counted])
        if absent := sorted(set(classes) - set(names[counted])):
            result.notes.append(f"No photo of {some(absent)} is counted; the macro figures cover the other classes.")
    if result.left_out:
        result.macro_accuracy_on_new_photos = result.macro_accuracy
    result.notes += note_on_training_photos(result.left_out, result.on_training_photos)
    if any(example.box for example in dataset.examples):
        result.notes.append(
            "The model was handed each box, so this measures only naming. `evaluate --detect` measures finding too."
        )
    return result


def _add_figures(result: Evaluation, labels: np.ndarray, outcomes: np.ndarray, groups: np.ndarray) -> None:
    predicted, classes = outcomes["predicted"], len(result.classes)
    correct = labels == predicted
    result.accuracy, result.intervals["accuracy"] = metrics.share_with_interval(correct, groups)
    result.macro_accuracy, result.intervals["macro_accuracy"] = metrics.macro_accuracy(labels, predicted, groups)
    result.macro_f1, result.intervals["macro_f1"] = metrics.macro_f1(labels, predicted, groups, classes)
    result.calibration_error = metrics.calibration_error(outcomes["confidence"], correct)
    result.trust = Trust.among(outcomes["confidence"], correct)
    result.unknown_share = float(outcomes["unknown"].mean())
    f1 = metrics.f1_by_class(labels, predicted, classes)
    for index in np.unique(labels):
        own, called = labels == index, predicted == index
        accuracy, interval = metrics.share_with_interval(correct[own], groups[own])
        result.per_class.append(
            ClassResult(
                label=result.classes[index],
                photos=own.sum(),
                accuracy=accuracy,
                interval=interval,
                precision=correct[called].mean() if called.any() else None,
                f1=f1[index],
                unknown_share=outcomes["unknown"][own].mean(),
            )
        )


def _untaught(name: str, outcomes: np.ndarray, classes: list[str]) -> UntaughtClass:
    commonest = Counter(outcomes["predicted"].tolist()).most_common(1)[0][0]
    return UntaughtClass(
        label=name, photos=len(outcomes), unknown_share=outcomes["unknown"].mean(), usually_called=classes[commonest]
    )
