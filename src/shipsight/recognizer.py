"""A trained model, ready to use. What only one call needs is imported in that call, so that start-up stays short."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from shipsight.core.boxes import Box
from shipsight.core.errors import ImageError, ShipsightError, Unreadable
from shipsight.core.files import StrPath, as_paths, expand_folders
from shipsight.core.inputs import Images, crops_of
from shipsight.core.outputs import starts_with
from shipsight.core.progress import Progress
from shipsight.core.words import count
from shipsight.data.examples import Sources, Split
from shipsight.detection.detector import Detector
from shipsight.detection.own import detector_for
from shipsight.evaluation.results import DetectionEvaluation, Evaluation
from shipsight.explanation.results import Explanation
from shipsight.export.results import ExportReport
from shipsight.inference.answers import Answer, Answers
from shipsight.inference.embedding import Match, embeddings, most_alike
from shipsight.inference.predict import answers
from shipsight.inference.scenes import Search
from shipsight.model.hub_folder import MODEL_FILE, write_folder
from shipsight.model.metadata import MODEL_SIGNATURE, Metadata
from shipsight.model.model import Model
from shipsight.model.onnx_file import read_onnx
from shipsight.model.report import TrainingReport
from shipsight.runtime.onnx_runtime import ONNX_SIGNATURE


class PredictOptions(TypedDict, total=False):
    unknown_rate: float | None
    detect: bool | StrPath
    min_score: float | None
    region: Box | None
    tiles: bool
    draw: StrPath | None
    yolo: StrPath | None
    coco: StrPath | None
    sort: StrPath | None
    min_confidence: float | None
    progress: bool


class Recognizer:
    def __init__(self, model: Model, path: Path | None = None) -> None:
        self.model, self.path = model, path

    @property
    def metadata(self) -> Metadata:
        return self.model.metadata

    @property
    def classes(self) -> list[str]:
        return self.model.classes

    @property
    def report(self) -> TrainingReport:
        """What training estimated."""
        return self.metadata.training

    def predict(self, images: Images, **options: Unpack[PredictOptions]) -> Answers:
        """One answer for each image, in order. A folder stands for every image below it.

        With `detect` (True, or a detector's name or file), each answer is a `Scene` that lists every target.
        """
        return Answers(self.stream(images, **options))

    def stream(
        self,
        images: Images,
        *,
        unknown_rate: float | None = None,
        detect: bool | StrPath = False,
        min_score: float | None = None,
        region: Box | None = None,
        tiles: bool = True,
        draw: StrPath | None = None,
        yolo: StrPath | None = None,
        coco: StrPath | None = None,
        sort: StrPath | None = None,
        min_confidence: float | None = None,
        progress: bool = False,
    ) -> Iterator[Answer]:
        """Like `predict`, but yields each answer when it is ready and holds only a few images at a time.

        `draw`, `yolo` and `coco` are folders for marked pictures and for data sets. They imply `detect`, as
        `min_score` and `region` do. `sort` is a folder for copies of the photos, by class.
        """
        (crops, total), shown = crops_of(images, progress), Progress(progress)
        searching = detect or any(option is not None for option in (min_score, region, draw, yolo, coco))
        if sort is not None and not searching:
            from shipsight.inference.sorting import Sorter, least_sorted

            self.metadata.calibration.threshold(unknown_rate)
            sorter = Sorter(
                Path(sort), self.classes, least_sorted(self.metadata) if min_confidence is None else min_confidence
            )
            named = answers(self.model, (crop for crop in crops if not sorter.holds(crop.path)), unknown_rate)
            return shown.track(sorter.sort(named), "Sorting", total)
        if sort is not None or min_confidence is not None:
            raise ShipsightError("--min-confidence goes with --sort, which sorts whole photos and so takes no --detect")
        if not searching:
            return shown.track(answers(self.model, crops, unknown_rate), "Recognising", total)
        from shipsight.inference.scene_files import written

        search = Search(self.model, self._detector(detect, shown, tiles), min_score, region, unknown_rate)
        return shown.track(written(search.over(crops), self.classes, draw, yolo, coco), "Searching", total)

    def embed(self, images: Images, *, progress: bool = False) -> np.ndarray:
        """A row of unit length for each image. Models on one frozen backbone give rows that can be compared."""
        (crops, total), rows = crops_of(images, progress), list[np.ndarray]()
        for item in Progress(progress).track(embeddings(self.model, crops), "Embedding", total):
            if isinstance(item, Unreadable):
                raise ImageError(f"{item.path or f'image {len(rows)}'}: {item.error}")
            rows.append(item)
        return np.array(rows, np.float32)

    def similar(
        self, image: Images, among: StrPath | Iterable[StrPath], *, top: int = 10, progress: bool = False
    ) -> list[Match | Unreadable]:
        """The most alike of the photos and folders `among`, and then any of those that can't be read."""
        photo, paths = list(islice(crops_of(image, False)[0], 2)), list(expand_folders(as_paths(among)))
        if len(photo) != 1 or not paths:
            raise ShipsightError("give one photo, and some photos or folders to look among")
        matches, unreadable = most_alike(self.model, photo[0], paths, top, Progress(progress))
        return [*matches, *unreadable]

    def evaluate(
        self,
        data: Any,
        *,
        labels: Iterable[Any] | None = None,
        groups: Iterable[Any] | None = None,
        split: Split | None = None,
        images: StrPath | None = None,
        unknown_rate: float | None = None,
        against: Recognizer | None = None,
        report: StrPath | None = None,
        progress: bool = False,
    ) -> Evaluation:
        """Scores labelled photos: the `split` named, or else the test split, the validation split or all of them."""
        from shipsight.data.in_memory import as_sources
        from shipsight.evaluation.evaluate import evaluate

        both = [self, against] if against else [self]
        models, descriptions = [item.model for item in both], [item._description() for item in both]
        page = Path(report) if report else None
        with as_sources(data, labels, groups, images, self.classes) as sources:
            return evaluate(models, descriptions, sources, split, images, unknown_rate, page, Progress(progress))

    def evaluate_detection(
        self,
        data: Sources,
        *,
        split: Split | None = None,
        images: StrPath | None = None,
        detector: StrPath | None = None,
        min_score: float | None = None,
        tiles: bool = True,
        report: StrPath | None = None,
        progress: bool = False,
    ) -> DetectionEvaluation:
        """Scores finding and naming on whole photos with boxes. The split is chosen as `evaluate` chooses it."""
        from shipsight.evaluation.detection import evaluate_detection

        shown, page = Progress(progress), Path(report) if report else None
        search = Search(self.model, self._detector(detector or True, shown, tiles), min_score)
        return evaluate_detection(search, self._description(), data, split, images, page, shown)

    def explain(
        self,
        images: Images,
        *,
        data: Sources | None = None,
        data_images: StrPath | None = None,
        out: StrPath | None = None,
        progress: bool = False,
    ) -> list[Explanation | Unreadable]:
        """Shows what each answer rests on. `data` is the training set, and `out` a folder for pictures and a page."""
        from shipsight.explanation.explain import explain_images

        return list(explain_images(self.model, images, data, data_images, out, Progress(progress)))

    def export(
        self,
        path: StrPath,
        *,
        int8: bool = False,
        finder: bool = True,
        data: Sources | None = None,
        images: StrPath | None = None,
        progress: bool = False,
    ) -> ExportReport:
        """Writes one ONNX file, after checking it against this model."""
        from shipsight.export.export import export

        model = self.model if finder else replace(self.model.described(finder=None), finder=None)
        return export(model, Path(path), int8, data, images, Progress(progress))

    def save(self, path: StrPath) -> None:
        from shipsight.model.model_file import write_model

        write_model(Path(path), self.model)
        self.path = Path(path)

    def save_pretrained(self, folder: StrPath) -> None:
        """Writes the model with a config and a model card, as hubs expect. `load` opens that folder."""
        write_folder(Path(folder), self.model)

    def __repr__(self) -> str:
        return f"<Recognizer: {self._description()}>"

    def _repr_html_(self) -> str:
        from shipsight.reports.pages import render

        return render("model", metadata=self.metadata, report=self.report).decode()

    def _detector(self, source: bool | StrPath, progress: Progress, tiles: bool) -> Detector:
        return detector_for(self.model, None if isinstance(source, bool) else source, progress, tiles)

    def _description(self) -> str:
        """Enough to tell it from another model, on a page."""
        source = count(self.report.photos, "photo") if self.report.photos else "their names"
        made = f"{self.metadata.method}, {count(len(self.classes), 'class')} from {source}"
        return f"{self.path} ({made})" if self.path else f"an unsaved model ({made})"


def load(path: StrPath, *, device: str = "auto", progress: bool = False) -> Recognizer:
    """Opens a model file or its ONNX export, or a folder from `save_pretrained`. It needs no network and no cache."""
    path = Path(path, MODEL_FILE) if Path(path, MODEL_FILE).is_file() else Path(path)
    if not path.is_file():
        raise ShipsightError(f"{path}: {'a folder, not a model file' if path.is_dir() else 'no such model file'}")
    if starts_with(path, ONNX_SIGNATURE):
        return Recognizer(read_onnx(path, device), path)
    if not starts_with(path, MODEL_SIGNATURE):
        raise ShipsightError(f"{path} is not a shipsight model")
    from shipsight.export.quick_copy import open_quickly

    return Recognizer(open_quickly(path, device, Progress(progress)), path)
