"""A trained model, ready to use."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from shipsight.core.errors import ImageError, ShipsightError
from shipsight.core.files import StrPath, images_under
from shipsight.core.images import Box, ImageSource, Photo, load_photo
from shipsight.core.metadata import Metadata
from shipsight.core.progress import Progress
from shipsight.core.results import Candidate, Evaluation, Prediction, TrainingReport, Unreadable
from shipsight.data.examples import Split
from shipsight.data.sources import Sources
from shipsight.methods import method_named
from shipsight.nn.novelty import Novelty
from shipsight.nn.verdict import CalibratedNetwork
from shipsight.recognizer.evaluation import examples_to_evaluate, summarise
from shipsight.recognizer.model_file import read_model, write_model
from shipsight.recognizer.seen import SeenPhotos
from shipsight.training.devices import choose_device, fastest_precision, run_over
from shipsight.training.pretrained import Weights

Images = ImageSource | Iterable[ImageSource]
Answer = Prediction | Unreadable

_TOP = 5


class Recognizer:
    def __init__(self, metadata: Metadata, model: CalibratedNetwork, seen: SeenPhotos, device: torch.device) -> None:
        self.metadata = metadata
        self.model = model.to(device).eval().requires_grad_(False)
        self.device = device
        self._seen = seen
        model.network.use_precision(fastest_precision(device))

    @property
    def classes(self) -> list[str]:
        return self.metadata.classes

    @property
    def report(self) -> TrainingReport:
        """What training estimated."""
        return self.metadata.training

    def predict(self, images: Images, *, unknown_rate: float | None = None, progress: bool = False) -> list[Answer]:
        """One answer for each image, in order. A folder stands for every image below it."""
        return list(self.stream(images, unknown_rate=unknown_rate, progress=progress))

    def stream(self, images: Images, *, unknown_rate: float | None = None, progress: bool = False) -> Iterator[Answer]:
        """Like `predict`, but yields each answer when it is ready and holds only a few images at a time."""
        single = isinstance(images, str | os.PathLike | Image.Image) or (
            isinstance(images, np.ndarray) and images.ndim < 4
        )
        sources: Iterable[ImageSource] = [images] if single else images  # type: ignore[assignment, list-item]
        total = sum(1 for _ in _expanded(sources)) if progress and isinstance(sources, list | tuple) else None
        answers = self._answer(((source, None) for source in _expanded(sources)), unknown_rate)
        return Progress(progress).track(answers, "Recognising", total)

    def evaluate(
        self,
        data: Sources,
        *,
        split: Split | None = None,
        images: StrPath | None = None,
        unknown_rate: float | None = None,
        progress: bool = False,
    ) -> Evaluation:
        """Scores labelled photos: the `split` named, or else the test split, the validation split or all of them."""
        dataset, fingerprints = examples_to_evaluate(data, split, images, self.classes, Progress(progress))
        answers = self._answer(((example.path, example.region) for example in dataset.examples), unknown_rate)
        answers = Progress(progress).track(answers, "Recognising", len(dataset.examples))
        return summarise(dataset, fingerprints, answers, self.classes, self._seen)

    def save(self, path: StrPath) -> None:
        write_model(Path(path), self.metadata, self.model.state_dict() | self._seen.tensors())

    def _answer(self, items: Iterable[tuple[ImageSource, Box | None]], unknown_rate: float | None) -> Iterator[Answer]:
        threshold = self.metadata.calibration.threshold(unknown_rate)

        def decode(item: tuple[ImageSource, Box | None]) -> tuple[str | None, Photo] | Unreadable:
            source, box = item
            path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
            try:
                return path, load_photo(source, box, self.metadata.preprocessing.working_side)
            except ImageError as error:
                return Unreadable(path=path, error=str(error))

        def recognise(batch: list[tuple[str | None, Photo] | Unreadable]) -> list[Answer]:
            photos = [item for item in batch if not isinstance(item, Unreadable)]
            predictions = self._predictions(photos, threshold)
            return [item if isinstance(item, Unreadable) else next(predictions) for item in batch]

        return run_over(items, decode, recognise, self.device)

    def _predictions(self, photos: list[tuple[str | None, Photo]], threshold: float) -> Iterator[Prediction]:
        verdict = self.model([torch.from_numpy(photo.pixels).to(self.device) for _, photo in photos])
        confidences, indices = (part.tolist() for part in verdict.probabilities.topk(min(_TOP, len(self.classes))))
        unknown_scores = verdict.unknown_score.tolist()
        boxes = None if verdict.box is None else verdict.box.tolist()
        for row, (path, photo) in enumerate(photos):
            top = [
                Candidate(label=self.classes[index], confidence=confidence)
                for index, confidence in zip(indices[row], confidences[row], strict=True)
            ]
            yield Prediction(
                path=path,
                label=top[0].label,
                confidence=top[0].confidence,
                unknown=unknown_scores[row] > threshold,
                unknown_score=unknown_scores[row],
                box=photo.to_original(boxes[row]) if boxes else None,
                top=top,
            )


def load(path: StrPath, *, device: str = "auto") -> Recognizer:
    """Opens a model file. It needs no network and no cache."""
    metadata, tensors = read_model(Path(path))
    method = method_named(metadata.method)
    network = method.network(method.configure(metadata.settings), len(metadata.classes), Weights())
    try:
        seen = SeenPhotos.take_from(tensors)
        novelty = Novelty(*(tensors[f"novelty.{part}"] for part in ("centre", "memory", "inverse", "gist")))
        model = CalibratedNetwork(network, novelty, metadata.calibration)
        model.load_state_dict(tensors)
    except (KeyError, RuntimeError):
        raise ShipsightError(f"{path} is damaged: its weights don't match its metadata") from None
    return Recognizer(metadata, model, seen, choose_device(device))


def _expanded(sources: Iterable[ImageSource]) -> Iterator[ImageSource]:
    for source in sources:
        if isinstance(source, str | os.PathLike) and Path(source).is_dir():
            yield from images_under(Path(source))
        else:
            yield source
