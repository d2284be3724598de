"""A trained model, ready to use. What only one call needs is imported in that call, so that start-up stays short."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.core.files import StrPath
from shipsight.core.outputs import starts_with
from shipsight.core.progress import Progress
from shipsight.core.words import count
from shipsight.data.examples import Split
from shipsight.evaluation.results import Evaluation
from shipsight.explanation.results import Explanation
from shipsight.export.results import ExportReport
from shipsight.inference.answers import Answer
from shipsight.inference.inputs import Images, crops_of
from shipsight.inference.predict import answers
from shipsight.model.metadata import MODEL_SIGNATURE, Metadata
from shipsight.model.model import Model
from shipsight.model.onnx_file import read_onnx
from shipsight.model.report import TrainingReport
from shipsight.runtime.onnx_runtime import ONNX_SIGNATURE

if TYPE_CHECKING:
    from shipsight.data.sources import Sources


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
        (crops, total), shown = crops_of(images, progress), Progress(progress)
        if not detect:
            return shown.track(answers(self.model, crops, unknown_rate), "Recognising", total)
        from shipsight.inference.scenes import scenes

        found = scenes(self.model, crops, None if detect is True else detect, unknown_rate, shown)
        return shown.track(found, "Recognising", total)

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
        from shipsight.evaluation.evaluate import evaluate

        both = [self, against] if against else [self]
        models, descriptions = [item.model for item in both], [item._description() for item in both]
        page = Path(report) if report else None
        return evaluate(models, descriptions, data, split, images, unknown_rate, page, Progress(progress))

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
        from shipsight.explanation.explain import explain_images

        return list(explain_images(self.model, images, data, data_images, out, Progress(progress)))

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
        from shipsight.export.export import export

        return export(self.model, Path(path), int8, data, images, Progress(progress))

    def save(self, path: StrPath) -> None:
        from shipsight.model.model_file import write_model

        write_model(Path(path), self.model)
        self.path = Path(path)

    def _description(self) -> str:
        """Enough to tell it from another model, on a page."""
        source = count(self.report.photos, "photo") if self.report.photos else "their names"
        made = f"{self.metadata.method}, {count(len(self.classes), 'class')} from {source}"
        return f"{self.path} ({made})" if self.path else f"an unsaved model ({made})"


def load(path: StrPath, *, device: str = "auto") -> Recognizer:
    """Opens a model file or its ONNX export. It needs no network and no cache."""
    path = Path(path)
    if not path.is_file():
        raise ShipsightError(f"{path}: {'a folder, not a model file' if path.is_dir() else 'no such model file'}")
    if starts_with(path, ONNX_SIGNATURE):
        return Recognizer(read_onnx(path, device), path)
    if not starts_with(path, MODEL_SIGNATURE):
        raise ShipsightError(f"{path} is not a shipsight model")
    from shipsight.model.model_file import read_model

    return Recognizer(read_model(path, device), path)
