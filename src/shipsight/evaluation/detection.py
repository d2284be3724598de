"""Measures finding and naming together, on whole photos."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.core.words import some
from shipsight.data.examples import AnnotatedImage, Dataset, Sources, Split
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.groups import Grouping
from shipsight.data.scenes import SceneSet, read_scenes
from shipsight.data.sources import read_sources
from shipsight.data.splits import outside_groups_of
from shipsight.detection.detector import LEAST_SCORE
from shipsight.detection.matching import finding, recalls
from shipsight.evaluation.average_precision import Entry, average_precisions
from shipsight.evaluation.detection_page import write_detection_page
from shipsight.evaluation.labelled_set import chosen_split, note_on_training_photos
from shipsight.evaluation.outcome import Outcome
from shipsight.evaluation.results import ClassDetection, DetectionEvaluation
from shipsight.inference.scenes import Search
from shipsight.model.model import Model
from shipsight.reports.pages import check_page


def evaluate_detection(
    search: Search,
    description: str,
    data: Sources,
    split: Split | None,
    images: StrPath | None,
    report: Path | None,
    progress: Progress,
) -> DetectionEvaluation:
    if report:
        check_page(report)
    model = search.model
    dataset = read_sources(data, images, model.classes)
    if not dataset.images:
        raise ShipsightError("measuring what is found needs photos with boxes, as YOLO, COCO or VOC")
    scenes = read_scenes(chosen_split(dataset.images, split, dataset.notes), dataset, progress)
    new = outside_groups_of(_trained_on(model, scenes, progress), scenes.grouping.groups)
    has_new = any(image.objects for image, is_new in zip(scenes.images, new, strict=True) if is_new)
    counted = np.flatnonzero(new | (not has_new))

    searched = replace(search, min_score=min(search.least, LEAST_SCORE), faint_below=search.least).over(
        Crop(scenes.images[at].path) for at in counted
    )
    outcomes = []
    for at, item in zip(counted, progress.track(searched, "Searching", len(counted)), strict=True):
        if isinstance(item, Unreadable):
            dataset.unreadable.append(item)
        else:
            outcomes.append(Outcome.of(scenes.images[at], item.scene.vessels, search.least, scenes.grouping.groups[at]))
    if not any(outcome.image.objects for outcome in outcomes):
        raise ShipsightError("no readable photo of this split has a box")
    result = _summarised(outcomes, model.classes, search.least, dataset)
    result.left_out, result.on_training_photos = len(new) - len(counted), not has_new
    result.notes += note_on_training_photos(result.left_out, result.on_training_photos)
    if report:
        write_detection_page(report, result, description, outcomes, progress)
    return result


def _trained_on(model: Model, scenes: SceneSet, progress: Progress) -> np.ndarray:
    """A model with no finder knows a photo only by its crops. One alone may be a moored boat's, so all must match."""
    seen = (
        model.training_photos.among(scenes.fingerprints, scenes.grouping.bursts) if scenes.images else np.zeros(0, bool)
    )
    crops = Dataset([example for image in scenes.images for example in image.examples])
    if model.finder or not (fingerprints := fingerprint_all(crops, progress)):
        return seen
    known = model.training_photos.among(fingerprints, Grouping.of(crops.examples, fingerprints).bursts)
    novel = {example.path for example, is_known in zip(crops.examples, known, strict=True) if not is_known}
    return seen | np.array([bool(image.examples) and image.path not in novel for image in scenes.images])


def _summarised(outcomes: list[Outcome], classes: list[str], min_score: float, dataset: Dataset) -> DetectionEvaluation:
    labels = np.array([item.label for outcome in outcomes for item in outcome.image.objects], object)
    named, matched = np.concatenate([item.named for item in outcomes]), [item.matched for item in outcomes]
    places = {name: at for at, name in enumerate(classes)}
    by_class = _precisions(outcomes, places.get, len(classes), naming=True)
    scored = by_class[~np.isnan(by_class[:, 0])]
    if untaught := sorted(set(labels) - set(classes)):
        dataset.notes.append(f"The model was never taught {some(untaught)}, so those count only as targets to find.")
    return DetectionEvaluation(
        **dict(finding(matched, min_score)),
        ap50=_precisions(outcomes, lambda _: 0, 1, naming=False)[0, 0],
        map50=scored[:, 0].mean() if len(scored) else None,
        map50_95=scored.mean() if len(scored) else None,
        named=named.mean(),
        per_class=[
            ClassDetection(
                **dict(recall),
                named=named[labels == recall.name].mean(),
                ap50=by_class[places[recall.name], 0] if recall.name in places else None,
            )
            for recall in recalls(matched, labels, sorted(set(labels)))
        ],
        left_out=0,
        on_training_photos=False,
        notes=dataset.notes,
        unreadable=dataset.unreadable,
    )


def _precisions(outcomes: list[Outcome], place_of: Callable[[str], int | None], count: int, naming: bool) -> np.ndarray:
    """With `naming`, a box ranks by its detection score times its label's confidence."""

    def true_in(photo: int, image: AnnotatedImage) -> list[Entry]:
        objects = [Entry(photo, place, box) for label, box in image.objects if (place := place_of(label)) is not None]
        return objects + [Entry(photo, place, box, crowd=True) for box in image.crowds for place in range(count)]

    true = [entry for photo, outcome in enumerate(outcomes) for entry in true_in(photo, outcome.image)]
    found = [
        Entry(photo, place, vessel.box, vessel.detection_score * (vessel.confidence if naming else 1))
        for photo, outcome in enumerate(outcomes)
        for vessel in outcome.vessels
        if vessel.box and (place := place_of(vessel.label or "")) is not None
    ]
    return average_precisions(true, found, len(outcomes), count)
