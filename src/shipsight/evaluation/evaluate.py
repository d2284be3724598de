"""Scores a model, compares it with an older one, and writes the page."""

from collections.abc import Sequence
from pathlib import Path

from shipsight.core.files import StrPath
from shipsight.core.progress import Progress
from shipsight.data.examples import Sources, Split
from shipsight.evaluation.comparison import compare
from shipsight.evaluation.labelled_set import read_labelled_set
from shipsight.evaluation.page import write_evaluation
from shipsight.evaluation.results import Evaluation
from shipsight.evaluation.scoring import score, summarise
from shipsight.model.model import Model
from shipsight.reports.pages import check_page


def evaluate(
    models: Sequence[Model],
    descriptions: list[str],
    data: Sources,
    split: Split | None,
    images: StrPath | None,
    unknown_rate: float | None,
    report: Path | None,
    progress: Progress,
) -> Evaluation:
    """`models` are the one to measure and perhaps an older one. `descriptions` name them on the page."""
    model, *older = models
    if report:
        check_page(report)
    photos = read_labelled_set(data, split, images, model.classes, progress)
    scored = score(model, photos, unknown_rate, progress)
    result = summarise(scored)
    if not model.metadata.calibration.calibrated:
        result.notes.append("This model's confidence is uncalibrated.")
    if older:
        result.against = compare(scored, score(older[0], photos, unknown_rate, progress))
    if report:
        write_evaluation(report, result, descriptions, model, scored, progress)
    return result
