"""A trained model, ready to use. What only one call needs is imported in that call, so that start-up stays short."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from PIL import Image

from shipsight.core.backend import Backend, Reading
from shipsight.core.errors import ImageError, ShipsightError
from shipsight.core.explanation import Explanation, extent_of
from shipsight.core.files import StrPath, expand_folders
from shipsight.core.images import Box, ImageSource, Photo, load_photo
from shipsight.core.metadata import MODEL_SIGNATURE, Metadata
from shipsight.core.onnx_files import ONNX_SIGNATURE
from shipsight.core.outputs import starts_with
from shipsight.core.progress import Progress
from shipsight.core.results import Answer, Candidate, Evaluation, ExportReport, Prediction, TrainingReport, Unreadable
from shipsight.core.words import count
from shipsight.data.examples import Split
from shipsight.recognizer.seen import SeenPhotos

if TYPE_CHECKING:
    from shipsight.data.sources import Sources
    from shipsight.nn.verdict import CalibratedNetwork
    from shipsight.recognizer.explaining import Gallery

Images = ImageSource | Iterable[ImageSource]
Cut = tuple[ImageSource, Box | None]
Made = TypeVar("Made")

_TOP = 5


class Recognizer:
    def __init__(self, metadata: Metadata, backend: Backend, seen: SeenPhotos, path: Path | None = None) -> None:
        self.metadata, self.backend, self.seen, self.path = metadata, backend, seen, path

    @property
    def description(self) -> str:
        """Enough to tell it from another model, on a page."""
        source = count(self.report.photos, "photo") if self.report.photos else "their names"
        made = f"{self.metadata.method}, {count(len(self.classes), 'class')} from {source}"
        return f"{self.path} ({made})" if self.path else f"an unsaved model ({made})"

    @property
    def classes(self) -> list[str]:
        return self.metadata.classes

    @property
    def report(self) -> TrainingReport:
        """What training estimated."""
        return self.metadata.training

    @property
    def model(self) -> "CalibratedNetwork":
        if not hasattr(self.backend, "model"):
            raise ShipsightError("this needs the original model file, not its ONNX export")
        return self.backend.model

    def predict(
        self,
        images: Images,
        *,
        unknown_rate: float | None = None,
        detect: bool | StrPath = False,
        progress: bool = False,
    ) -> list[Answer]:
        """One answer for each image, in order. A folder stands for every image below it.

        With `detect` (True, or a detector's name or file), each answer is a `Scene` that lists every vessel.
        """
        return list(self.stream(images, unknown_rate=unknown_rate, detect=detect, progress=progress))

    def stream(
        self,
        images: Images,
        *,
        unknown_rate: float | None = None,
        detect: bool | StrPath = False,
        progress: bool = False,
    ) -> Iterator[Answer]:
        """Like `predict`, but yields each answer when it is ready and holds only a few images at a time."""
        cuts, total = _listed(images, progress)
        answers: Iterator[Answer]
        if detect:
            from shipsight.recognizer.scenes import scenes

            answers = scenes(self, cuts, None if detect is True else detect, unknown_rate, Progress(progress))
        else:
            answers = self.answers(cuts, unknown_rate)
        return Progress(progress).track(answers, "Recognising", total)

    def evaluate(
        self,
        data: "Sources",
        *,
        split: Split | None = None,
        images: StrPath | None = None,
        unknown_rate: float | None = None,
        against: "Recognizer | None" = None,
        report: StrPath | None = None,
        progress: bool = False,
    ) -> Evaluation:
        """Scores labelled photos: the `split` named, or else the test split, the validation split or all of them."""
        from shipsight.recognizer.comparison import compare
        from shipsight.recognizer.evaluation import Scored, examples_to_evaluate, score, summarise
        from shipsight.reports.evaluation import write_evaluation
        from shipsight.reports.pages import check_page

        shown = Progress(progress)
        if report:
            check_page(Path(report))
        dataset, fingerprints = examples_to_evaluate(data, split, images, self.classes, shown)

        def scored_by(model: Recognizer) -> Scored:
            answers = model.answers(((example.path, example.region) for example in dataset.examples), unknown_rate)
            answers = shown.track(answers, "Recognising", len(dataset.examples))
            return score(dataset, fingerprints, answers, model.classes, model.seen)

        scored = scored_by(self)
        result = summarise(scored)
        if not self.metadata.calibration.calibrated:
            result.notes.append("This model's confidence is uncalibrated.")
        if against:
            result.against = compare(scored, scored_by(against))
        if report:
            models = [model.description for model in (self, against) if model]
            labels = np.where(scored.counted, scored.labels, -1)
            write_evaluation(
                Path(report), result, models, dataset.examples, labels, scored.outcomes, self.explanations, shown
            )
        return result

    def explain(
        self,
        images: Images,
        *,
        data: "Sources | None" = None,
        data_images: StrPath | None = None,
        out: StrPath | None = None,
        progress: bool = False,
    ) -> list[Explanation | Unreadable]:
        """Shows what each answer rests on. `data` is the training set, and `out` a folder for pictures and a page."""
        return list(self.stream_explanations(images, data, data_images, out, progress))

    def stream_explanations(
        self, images: Images, data: "Sources | None", data_images: StrPath | None, out: StrPath | None, progress: bool
    ) -> Iterator[Explanation | Unreadable]:
        from shipsight.recognizer.explaining import Gallery
        from shipsight.reports.explanations import write_explanations

        cuts, total = _listed(images, progress)
        gallery = Gallery(data, data_images, self.seen, Progress(progress)) if data else None
        made = Progress(progress).track(self.explanations(cuts, gallery), "Explaining", total)
        return write_explanations(Path(out), made) if out else made

    def export(
        self,
        path: StrPath,
        *,
        int8: bool = False,
        data: "Sources | None" = None,
        images: StrPath | None = None,
        progress: bool = False,
    ) -> ExportReport:
        """Writes one ONNX file, after checking it against this model."""
        from shipsight.deploy.export import export

        return export(self, Path(path), int8, data, images, Progress(progress))

    def save(self, path: StrPath) -> None:
        from shipsight.recognizer.model_file import write_model

        write_model(Path(path), self.metadata, self.model, self.seen)
        self.path = Path(path)

    def answers(self, cuts: Iterable[Cut], unknown_rate: float | None = None) -> Iterator[Answer]:
        threshold = self.metadata.calibration.threshold(unknown_rate)

        def recognise(photos: list[tuple[str | None, Photo]]) -> Iterator[Prediction]:
            readings = self.backend.read([photo.pixels for _, photo in photos])
            for (path, photo), reading in zip(photos, readings, strict=True):
                yield self.prediction(reading, path, reading.box and photo.to_original(reading.box), threshold)

        return self.over_photos(cuts, recognise)

    def explanations(self, cuts: Iterable[Cut], gallery: "Gallery | None" = None) -> Iterator[Explanation | Unreadable]:
        for cut in cuts:
            decoded = self.decode(cut)
            yield decoded if isinstance(decoded, Unreadable) else self.explanation(*decoded, gallery)

    def explanation(
        self, path: str | None, photo: Photo, gallery: "Gallery | None" = None, alone: bool = True
    ) -> Explanation:
        from shipsight.core.pictures import fitted
        from shipsight.recognizer.explaining import evidence_of

        insight = self.backend.inspect(photo.pixels)
        evidence, box = evidence_of(insight, photo.pixels, self.backend, alone), insight.reading.box
        return Explanation(
            self.prediction(
                insight.reading, path, box and photo.to_original(box), self.metadata.calibration.threshold()
            ),
            np.asarray(fitted(photo.pixels, 800)),
            box or extent_of(evidence),
            evidence,
            insight.attention,
            insight.channel_weights,
            gallery.most_like(insight.similarity) if gallery else [],
        )

    def prediction(self, reading: Reading, path: str | None, box: Box | None, threshold: float) -> Prediction:
        likeliest = np.argsort(-reading.probabilities, kind="stable")[:_TOP]
        top = [Candidate(label=self.classes[at], confidence=reading.probabilities[at]) for at in likeliest]
        unknown = reading.unknown_score > threshold
        return Prediction(
            path=path,
            label=top[0].label,
            confidence=top[0].confidence,
            unknown=unknown,
            unknown_reason=reading.reason if unknown else None,
            unknown_score=reading.unknown_score,
            box=box,
            top=top,
            calibrated=self.metadata.calibration.calibrated,
        )

    def over_photos(
        self,
        cuts: Iterable[Cut],
        work: Callable[[list[tuple[str | None, Photo]]], Iterable[Made]],
        side: int | None = None,
    ) -> Iterator[Made | Unreadable]:
        """Streams one result for each cut. `work` gets only the photos that could be read."""

        def run(batch: list[tuple[str | None, Photo] | Unreadable]) -> list[Made | Unreadable]:
            photos = [item for item in batch if not isinstance(item, Unreadable)]
            made = iter(work(photos) if photos else ())
            return [item if isinstance(item, Unreadable) else next(made) for item in batch]

        return self.backend.run_over(cuts, lambda cut: self.decode(cut, side), run)

    def decode(self, cut: Cut, side: int | None = None) -> tuple[str | None, Photo] | Unreadable:
        source, box = cut
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        try:
            return path, load_photo(source, box, side or self.metadata.preprocessing.working_side)
        except ImageError as error:
            return Unreadable(path=path, error=str(error))


def load(path: StrPath, *, device: str = "auto") -> Recognizer:
    """Opens a model file or its ONNX export. It needs no network and no cache."""
    path = Path(path)
    if not path.is_file():
        raise ShipsightError(f"{path}: {'a folder, not a model file' if path.is_dir() else 'no such model file'}")
    if starts_with(path, ONNX_SIGNATURE):
        from shipsight.recognizer.onnx_backend import read_onnx

        if device not in ("auto", "cpu"):
            raise ShipsightError(f"shipsight runs ONNX files on the CPU; for '{device}', use the original model file")
        return Recognizer(*read_onnx(path), path)
    if not starts_with(path, MODEL_SIGNATURE):
        raise ShipsightError(f"{path} is not a shipsight model")

    from shipsight.recognizer.model_file import read_model
    from shipsight.recognizer.torch_backend import TorchBackend
    from shipsight.training.devices import choose_device

    metadata, model, seen = read_model(path)
    return Recognizer(metadata, TorchBackend(model, choose_device(device)), seen, path)


def _listed(images: Images, counted: bool) -> tuple[Iterator[Cut], int | None]:
    single = isinstance(images, str | os.PathLike | Image.Image) or hasattr(images, "read")
    single = single or (isinstance(images, np.ndarray) and images.ndim < 4)
    sources: Iterable[ImageSource] = [images] if single else images  # type: ignore[assignment, list-item]
    total = sum(1 for _ in expand_folders(sources)) if counted and isinstance(sources, list | tuple) else None
    return ((source, None) for source in expand_folders(sources)), total
