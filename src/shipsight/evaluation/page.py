"""The page that `evaluate --report` writes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from shipsight.core.progress import Progress
from shipsight.data.examples import Example
from shipsight.data.splits import balanced_sample
from shipsight.evaluation.results import Evaluation
from shipsight.evaluation.scoring import Scored
from shipsight.explanation.explain import explain
from shipsight.explanation.page import photo_and_saliency
from shipsight.explanation.results import Explanation
from shipsight.metrics import confidence_bins, wilson_interval
from shipsight.model.model import Model
from shipsight.reports.pages import thumbnails, write_page
from shipsight.reports.pictures import data_address

# About 15 MB. Cells take turns, so each has a photo before any has two.
_PHOTOS_IN_PAGE, _PHOTOS_IN_CELL = 2500, 24
_WORST, _COMMONEST, _CURVE_POINTS = 12, 12, 200


def write_evaluation(
    path: Path, result: Evaluation, descriptions: list[str], model: Model, scored: Scored, progress: Progress
) -> None:
    shown = np.flatnonzero(scored.counted)
    shown = shown[np.argsort(-scored.outcomes["confidence"][shown], kind="stable")]
    examples, labels, outcomes = (
        [scored.dataset.examples[at] for at in shown],
        scored.labels[shown],
        scored.outcomes[shown],
    )
    correct = labels == outcomes["predicted"]
    cells = _cells(result, examples, labels, outcomes, progress)

    worst = [examples[at] for at in np.flatnonzero(~correct)[:_WORST]]
    explained = progress.track(explain(model, [item.crop for item in worst]), "Explaining mistakes", len(worst))
    mistakes = [
        (example, made.prediction, [data_address(image) for image in photo_and_saliency(made, 420)])
        for example, made in zip(worst, explained, strict=True)
        if isinstance(made, Explanation)
    ]
    confusions = sorted((cell for cell in cells if cell["row"] != cell["column"]), key=lambda cell: -cell["count"])
    write_page(
        path,
        "evaluation",
        result=result,
        models=descriptions,
        cells=cells,
        confusions=confusions[:_COMMONEST],
        reliability=_reliability(outcomes["confidence"], correct),
        coverage=_coverage(correct),
        mistakes=mistakes,
    )


def _cells(
    result: Evaluation, examples: list[Example], labels: np.ndarray, outcomes: np.ndarray, progress: Progress
) -> list[dict]:
    matrix = np.array(result.confusion_matrix)
    places = labels * len(matrix) + outcomes["predicted"]
    shown = balanced_sample(places, _PHOTOS_IN_PAGE, _PHOTOS_IN_CELL)
    photos = defaultdict(list)
    pictures = thumbnails([examples[at].crop for at in shown], progress)
    for at, picture in zip(shown, pictures, strict=True):
        photos[places[at]].append((picture, examples[at], outcomes["confidence"][at]))
    return [
        {
            "row": row,
            "column": column,
            "count": matrix[row, column],
            "share": matrix[row, column] / matrix[row].sum(),
            "photos": photos[row * len(matrix) + column],
        }
        for row, column in np.argwhere(matrix)
    ]


def _reliability(confidence: np.ndarray, correct: np.ndarray) -> list[tuple]:
    """For each bin: mean confidence, accuracy, its interval, and the photos."""
    bins = confidence_bins(confidence)
    members = [bins == index for index in np.unique(bins)]
    return [
        (confidence[own].mean(), correct[own].mean(), wilson_interval(correct[own].mean(), own.sum()), own.sum())
        for own in members
    ]


def _coverage(correct: np.ndarray) -> list[tuple[float, float]]:
    """Accuracy when only the most confident photos are answered. `correct` starts with those."""
    answered = np.unique(np.linspace(1, len(correct), min(len(correct), _CURVE_POINTS)).round().astype(int))
    return list(zip(answered / len(correct), correct.cumsum()[answered - 1] / answered, strict=True))
